import { andThen } from '../../base/async';
import { type Batch, BatchCursor } from '../../base/batch';
import { IdmintError, quote } from '../../base/errors';
import type { Method } from '../../monitoring/metrics';
import type { IssueRequest } from '../../node/call-checks';
import type { Caller } from '../access/access';
import type { Recipient } from '../budgets/answer-budget';
import type { Gateway } from '../gateway';
import { type Meaning, meaningOf } from './keys';
import {
  array,
  bulk,
  bytesOf,
  failure,
  integer,
  nothing,
  type ProtocolVersion,
  textOf,
  type Words,
} from './wire';

type Labels = Pick<IssueRequest, 'idempotencyKey' | 'date' | 'shardKey'>;

/** A command that draws from a counter or reads one. */
export interface KeyCommand {
  readonly operation: Operation;
  /** As bytes. */
  readonly key: string;
  /** How many IDs it draws. */
  readonly count: number;
  readonly labels: Labels | undefined;
}

/** What a kind of command asks of the node, and how it words the answer. */
export interface Operation {
  readonly method: Method;
  /** Whether the reply has each ID that is drawn, and not only the last. */
  readonly listsIds: boolean;
  call(
    gateway: Gateway,
    caller: Caller,
    meaning: Meaning,
    demand: Demand,
  ): Batch | undefined | Promise<Batch | undefined>;
  /** Takes this command's IDs from the cursor, which may hold those of other commands too. */
  reply(cursor: BatchCursor | undefined, count: number): string;
}

export interface Demand extends Pick<KeyCommand, 'count' | 'labels'> {
  recipient(): Recipient;
}

function increment(
  form: IssueRequest['form'],
  reply: (cursor: BatchCursor, count: number) => string,
): Operation {
  return {
    method: 'RedisIncr',
    listsIds: false,
    call(gateway, caller, { definition: { settings }, scope }, { count, recipient }) {
      const { name: keyspace, kind, gapless } = settings;
      if (kind !== 'sequence')
        throw new IdmintError(
          'WRONG_KIND',
          `keyspace ${quote(keyspace)} is not a sequence; ask for its IDs with NEXT`,
        );
      if (gapless)
        throw new IdmintError(
          'INVALID_IDEMPOTENCY_KEY',
          `keyspace ${quote(keyspace)} is gapless; ask for its IDs with NEXT and an IDEMPOTENCY-KEY`,
        );
      return gateway.issue(caller, { keyspace, count, scope, form }, recipient);
    },
    reply,
  };
}

function draw(reply: (cursor: BatchCursor, count: number) => string): Operation {
  return {
    method: 'RedisNext',
    listsIds: true,
    call: (gateway, caller, { definition, scope }, { count, labels, recipient }) =>
      gateway.issue(caller, { keyspace: definition.settings.name, count, scope, ...labels }, recipient),
    reply,
  };
}

function read(version: ProtocolVersion): Operation {
  return {
    method: 'RedisGet',
    listsIds: false,
    call: (gateway, caller, { definition, scope }) =>
      gateway.current(caller, { keyspace: definition.settings.name, scope }),
    reply: (cursor) => (cursor ? nextId(cursor) : nothing(version)),
  };
}

const nextId = (cursor: BatchCursor): string => bulk(bytesOf(cursor.nextText()));

function endOfRun(cursor: BatchCursor, count: number): string {
  const run = cursor.takeRange(count);
  // The caller uses the `count` numbers that end at the answer. If they had a hole, it would use another caller's IDs.
  if (run.count < count || run.step !== 1n)
    throw new IdmintError('INTERNAL', 'the numbers for this INCRBY are not consecutive');
  return integer(run.first + BigInt(count - 1));
}

const ONE_NUMBER = increment('FORM_COMPACT_NUMBERS', (cursor) => integer(cursor.nextId()));
const RUN = increment('FORM_RUN', endOfRun);
const ONE_ID = draw(nextId);
const LIST_OF_IDS = draw((cursor, count) => array(Array.from({ length: count }, () => nextId(cursor))));
const CURRENT = { 2: read(2), 3: read(3) };

const LABELS = new Map<string, keyof Labels>([
  ['idempotency-key', 'idempotencyKey'],
  ['date', 'date'],
  ['shard-key', 'shardKey'],
]);

const WHOLE_NUMBER = /^(0|-?[1-9]\d{0,18})$/;
const NOT_AN_INTEGER = failure('value is not an integer or out of range');

// Each of the next functions returns the command, or the reply if its arguments are wrong.

export function parseIncr(words: Words): KeyCommand {
  return { operation: ONE_NUMBER, key: words[1] as string, count: 1, labels: undefined };
}

export function parseIncrBy(words: Words): KeyCommand | string {
  const [, key = '', amount = ''] = words;
  // redis-py sends INCRBY 1 for each INCR, so that must work wherever INCR does.
  if (amount === '1') return parseIncr(words);
  if (!WHOLE_NUMBER.test(amount)) return NOT_AN_INTEGER;
  const count = Number(amount);
  if (count < 1)
    return failure('the increment must be 1 or more, because counters only move forward; read one with GET');
  return { operation: RUN, key, count, labels: undefined };
}

export function parseGet(words: Words, version: ProtocolVersion): KeyCommand {
  return { operation: CURRENT[version], key: words[1] as string, count: 0, labels: undefined };
}

export function parseNext([, key = '', ...rest]: Words): KeyCommand | string {
  // Options come in pairs, so a count makes the number of words odd.
  const amount = rest.length % 2 === 1 ? rest.shift() : undefined;
  const count = Number(amount ?? 1);
  let labels: Labels | undefined;
  const usage = (): string =>
    failure(
      'syntax error; write NEXT key [count] [IDEMPOTENCY-KEY text] [DATE YYYY-MM-DD] [SHARD-KEY number]',
    );
  if (amount !== undefined && !WHOLE_NUMBER.test(amount)) return usage();
  if (count < 1) return failure('the count must be 1 or more');
  for (let i = 0; i < rest.length; i += 2) {
    const label = LABELS.get((rest[i] as string).toLowerCase());
    if (!label || labels?.[label] !== undefined) return usage();
    labels = { ...labels, [label]: textOf(rest[i + 1] as string) };
  }
  return { operation: amount === undefined ? ONE_ID : LIST_OF_IDS, key, count, labels };
}

/** Whether one call can serve both commands of a key. */
export const canShare = (a: KeyCommand, b: KeyCommand): boolean =>
  a.operation === b.operation && !a.labels && !b.labels;

/**
 * Makes one call for commands that can share it, and returns their replies in order.
 * It returns no promise if the IDs are in memory, and may throw as well as reject.
 */
export function execute(
  gateway: Gateway,
  caller: Caller,
  commands: readonly KeyCommand[],
  recipient: () => Recipient,
): string[] | Promise<string[]> {
  const { operation, key, labels } = commands[0] as KeyCommand;
  let count = 0;
  for (const command of commands) count += command.count;
  const batch = andThen(meaningOf(gateway.node, caller, textOf(key)), (meaning) =>
    operation.call(gateway, caller, meaning, { count, labels, recipient }),
  );
  return andThen(batch, (ids) => {
    const cursor = ids && new BatchCursor(ids);
    // Commands that draw nothing all get the same answer.
    if (count === 0) return new Array<string>(commands.length).fill(operation.reply(cursor, 0));
    return commands.map((command) => operation.reply(cursor, command.count));
  });
}
