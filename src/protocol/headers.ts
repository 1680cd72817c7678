/** Carries an error's reason. */
export const REASON_TRAILER = 'idmint-reason';
/** Says in how many milliseconds to try again. The name is gRPC's own, so that its retry policies obey it. */
export const RETRY_TRAILER = 'grpc-retry-pushback-ms';
/** Names the cluster that the caller expects. */
export const CLUSTER_HEADER = 'idmint-cluster';
/** In a request, the newest generation of the cluster that the caller has seen. In an answer, the node's own. */
export const GENERATION_HEADER = 'idmint-generation';
/** Carries the secret by which nodes know each other. */
export const PEER_HEADER = 'idmint-peer';
