/** The fields of an ID. Each is present if the ID's format has it. */
export interface DecodedId {
  kind: string;
  /** The start of the ID's tick or period, in ISO 8601. For a code, it has the UTC offset of the keyspace's zone. */
  time?: string;
  datacenter?: number;
  /** A Snowflake ID's worker field, or a code's `{infix}`. */
  worker?: number;
  /** A Snowflake ID's sequence field, or a code's `{serial}`. */
  sequence?: number;
  /** Whether the fallback counter issued it. */
  fallback?: boolean;
  /** A sequence's position from 0, in decimal. */
  index?: string;
  /** A code's `{counter}`, in decimal. */
  counter?: string;
  shard?: number;
  /** A code's `{scope}`. */
  scope?: string;
  /** A UUID's version. */
  version?: number;
}
