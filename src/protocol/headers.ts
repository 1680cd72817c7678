/** Carries an error's reason. */
export const REASON_TRAILER = 'idmint-reason';
/** Names the cluster that the caller expects. */
export const CLUSTER_HEADER = 'idmint-cluster';
/** Carries the secret by which nodes know each other. */
export const PEER_HEADER = 'idmint-peer';
