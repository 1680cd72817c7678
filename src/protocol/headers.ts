/** Carries an error's reason. */
export const REASON_TRAILER = 'idmint-reason';
/** Names the cluster that the caller expects. */
export const CLUSTER_HEADER = 'idmint-cluster';
/** In a request, the newest generation of the cluster that the caller has seen. In an answer, the node's own. */
export const GENERATION_HEADER = 'idmint-generation';
/** Carries the secret by which nodes know each other. */
export const PEER_HEADER = 'idmint-peer';
