export const MAX_ID = 2n ** 63n - 1n;
export const MAX_NEXT_COUNT = 100_000;
export const MAX_RESERVE_COUNT = 10_000_000;
export const MAX_KEYSPACES = 20_000;
/** The last moment that ISO 8601 writes with four digits of year. */
export const END_OF_TIME_MS = Date.UTC(10_000, 0) - 1;
export const DEFAULT_KEYSPACE = 'default';
export const MAX_SCOPE_BYTES = 128;
export const MAX_KEY_BYTES = 255;
/** How many scopes one call may advance, and how many scopes or ledger entries one page of a list has. */
export const MAX_PAGE_SIZE = 5_000;
export const MIB = 2 ** 20;
/** For any ID that is text, beside the scope that it may print. */
export const MAX_TEXT_ID_BYTES = 100;
