import { IdmintError, quote } from '../base/errors';
import { parseDate } from '../formats/calendar';
import { checkIdempotencyKey, checkScope, parseShardKey } from '../formats/values';
import type { CallOptions, CallRules } from './open-keyspace';

/** Names a counter. */
export interface CurrentRequest {
  readonly keyspace: string;
  readonly shardKey?: string | undefined;
  readonly scope?: string | undefined;
  readonly date?: string | undefined;
}

export interface IssueRequest extends CurrentRequest, CallOptions {
  /** 0 means 1. */
  readonly count: number;
}

/** Whether the answer is always ranges, which stay small however many IDs they hold. */
export const wantsRanges = ({ form }: CallOptions): boolean => form === 'FORM_RANGES' || form === 'FORM_RUN';

export function checkScopeFits(
  { scoped }: Pick<CallRules, 'scoped'>,
  keyspace: string,
  scope: string | undefined,
): void {
  if (scoped && scope !== undefined) checkScope(scope);
  else if (scoped)
    throw new IdmintError(
      'INVALID_SCOPE',
      `keyspace ${quote(keyspace)} is scoped, so the call needs a scope`,
    );
  else if (scope !== undefined)
    throw new IdmintError(
      'INVALID_SCOPE',
      `keyspace ${quote(keyspace)} has no scopes; leave out the scope, or use a keyspace that was created with --scoped`,
    );
}

export function checkDateFits({ dated }: CallRules, keyspace: string, date: string): void {
  parseDate(date);
  if (!dated)
    throw new IdmintError(
      'INVALID_DATE',
      `keyspace ${quote(keyspace)} takes no date; leave it out, or use a keyspace whose template has a date and a {counter}`,
    );
}

function checkKeyFits({ scoped, gapless }: CallRules, keyspace: string, key: string | undefined): void {
  const refusal = (why: string): IdmintError =>
    new IdmintError('INVALID_IDEMPOTENCY_KEY', `keyspace ${quote(keyspace)} ${why}`);
  if (key === undefined) throw refusal('is gapless, so each call needs an idempotency key');
  if (!scoped && !gapless)
    throw refusal(
      'remembers no idempotency keys; leave out the key, or use a keyspace that was created with --gapless or --scoped',
    );
  checkIdempotencyKey(key);
}

export function checkFits(
  rules: CallRules,
  { keyspace, form, scope, idempotencyKey, date }: IssueRequest,
  count: number,
): void {
  const { retired, ranged, numeric, maxCount } = rules;
  if (retired) throw new IdmintError('KEYSPACE_RETIRED', `keyspace ${quote(keyspace)} is retired`);
  checkScopeFits(rules, keyspace, scope);
  if (date !== undefined) checkDateFits(rules, keyspace, date);
  if (rules.gapless || idempotencyKey !== undefined) checkKeyFits(rules, keyspace, idempotencyKey);
  if (form === 'FORM_RANGES' && !ranged) {
    throw new IdmintError(
      'WRONG_KIND',
      `the IDs of keyspace ${quote(keyspace)} do not come in ranges; ask for them with Next`,
    );
  }
  if (form === 'FORM_RUN' && !rules.consecutive) {
    throw new IdmintError(
      'WRONG_KIND',
      `keyspace ${quote(keyspace)} cannot give an unbroken run of numbers; only an unscrambled sequence with a step of 1 can`,
    );
  }
  if (form === 'FORM_COMPACT_NUMBERS' && !numeric) {
    throw new IdmintError(
      'WRONG_KIND',
      `the IDs of keyspace ${quote(keyspace)} are text; ask for them with nextText`,
    );
  }
  if (count > maxCount) {
    throw new IdmintError(
      'INVALID_COUNT',
      `keyspace ${quote(keyspace)} can supply ${maxCount} IDs to one call, not ${count}; ask for fewer`,
    );
  }
}

export function shardOf({ shards }: CallRules, { keyspace, shardKey }: CurrentRequest): number | undefined {
  if (shards === undefined && shardKey === undefined) return undefined;
  if (shards === undefined)
    throw new IdmintError(
      'INVALID_REQUEST',
      `keyspace ${quote(keyspace)} has no {shard} field; leave out the shard key`,
    );
  if (shardKey === undefined)
    throw new IdmintError(
      'INVALID_REQUEST',
      `keyspace ${quote(keyspace)} needs a shard key, because its template has a {shard} field`,
    );
  return Number(parseShardKey(shardKey) % BigInt(shards));
}
