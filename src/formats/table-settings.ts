import { invalidDefinition } from '../base/errors';
import type { KeyspaceSpec } from './keyspace-spec';
import { parseRemember } from './remember';

export const TABLE_SETTINGS = ['scoped', 'maxScopes', 'gapless', 'remember', 'receiptRoom'] as const;
/** The settings that `update` may change, and that `apply` keeps if its file leaves them out. */
export const TABLE_LIMITS = ['maxScopes', 'remember', 'receiptRoom'] as const;

const DEFAULT_MAX_SCOPES = 1_000_000;
/** A scope of a counter that restarts has a count for each open period, and so takes more room. */
const DEFAULT_MAX_RESTARTING_SCOPES = 100_000;
const DEFAULT_RECEIPT_ROOM_MIB = 128;

/** Whether the keyspace keeps its counters and receipts in a table, in place of a mark. */
export const hasTable = ({ scoped, gapless }: KeyspaceSpec): boolean => scoped === true || gapless === true;

/** Checks the settings of a keyspace with a table, and fills in the defaults. Other keyspaces get none of them. */
export function settleTable(
  spec: KeyspaceSpec,
  restarts: boolean,
): Pick<KeyspaceSpec, 'strict' | (typeof TABLE_SETTINGS)[number]> {
  const { scoped, gapless } = spec;
  if (spec.maxScopes !== undefined && !scoped)
    throw invalidDefinition('--max-scopes applies only to a scoped keyspace; add --scoped');
  if (!hasTable(spec)) {
    if (spec.remember === undefined && spec.receiptRoom === undefined) return {};
    throw invalidDefinition(
      'only a scoped or gapless keyspace has receipts, so --remember and --receipt-room need --scoped or --gapless',
    );
  }
  const setting = scoped ? 'scoped' : 'gapless';
  if (spec.scramble)
    throw invalidDefinition(
      `--${setting} cannot be combined with --scramble, because it promises rising IDs; choose one`,
    );
  if (spec.counter !== undefined)
    throw invalidDefinition(`a ${setting} keyspace cannot share a counter in a database`);
  const maxScopes = spec.maxScopes ?? (restarts ? DEFAULT_MAX_RESTARTING_SCOPES : DEFAULT_MAX_SCOPES);
  return {
    strict: true,
    ...(scoped && { scoped, maxScopes }),
    ...(gapless && { gapless }),
    remember: spec.remember ?? (gapless ? 'forever' : '30d'),
    receiptRoom: spec.receiptRoom ?? DEFAULT_RECEIPT_ROOM_MIB,
  };
}

/** The wider of each limit. A narrower one could refuse scopes, or forget receipts. */
export function widerLimits(
  a: KeyspaceSpec,
  b: KeyspaceSpec,
): Pick<KeyspaceSpec, (typeof TABLE_LIMITS)[number]> {
  const sizeOf = (limit: string | number = 0): number =>
    typeof limit === 'string' ? parseRemember(limit) : limit;
  const present = TABLE_LIMITS.filter((limit) => a[limit] !== undefined);
  return Object.fromEntries(
    present.map((limit) => [limit, sizeOf(b[limit]) > sizeOf(a[limit]) ? b[limit] : a[limit]]),
  );
}
