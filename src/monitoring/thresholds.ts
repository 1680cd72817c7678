// deploy/prometheus/rules.yaml has the same figures.

/** A keyspace that runs out sooner needs attention. */
export const WARNING_MS = 90 * 86_400_000;
/** Whatever has used this share of its limit needs attention: IDs, scopes, receipts, or the number of keyspaces. */
export const WARNING_SHARE = 0.8;
