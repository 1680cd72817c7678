import type { IncomingMessage } from 'node:http';
import { andThen } from '../../base/async';
import { type Batch, textsOf } from '../../base/batch';
import { IdmintError, quote } from '../../base/errors';
import type { Gateway } from '../gateway';
import { httpCallerOf, httpRecipientOf } from './http-caller';
import { JSON_TYPE, json, type Reply, text } from './replies';

function readQuery(query: string, known: readonly string[]): Record<string, string | undefined> {
  const values: Record<string, string> = {};
  if (query === '') return values;
  for (const [name, value] of new URLSearchParams(query)) {
    if (!known.includes(name) || name in values) {
      throw new IdmintError(
        'INVALID_REQUEST',
        `the parameter ${quote(name)} is unknown or given twice; the parameters are ${known.join(', ')}`,
      );
    }
    values[name] = value;
  }
  return values;
}

function wantsText({ headers }: IncomingMessage, format: string | undefined): boolean {
  if (format === undefined) return headers.accept?.startsWith('text/plain') ?? false;
  if (format === 'text' || format === 'json') return format === 'text';
  throw new IdmintError('INVALID_REQUEST', `format must be json or text, not ${quote(format)}`);
}

export function unescaped(segment: string): string {
  if (!segment.includes('%')) return segment;
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new IdmintError(
      'INVALID_REQUEST',
      `${quote(segment)} has an invalid percent escape; write a literal % as %25`,
    );
  }
}

/** The header's draft standard makes it a quoted string. Many clients send the key bare, so that counts as the same. */
function idempotencyKeyOf(request: IncomingMessage): string | undefined {
  if (request.headers['idempotency-key'] === undefined) return undefined;
  const [header = '', ...others] = request.headersDistinct['idempotency-key'] ?? [];
  const [, quoted, bare] = /^"((?:[ !#-[\]-~]|\\["\\])*)"$|^([ !#-~][ -~]*)$/.exec(header) ?? [];
  const key = quoted?.replace(/\\(.)/g, '$1') ?? bare;
  if (key !== undefined && others.length === 0) return key;
  throw new IdmintError(
    'INVALID_IDEMPOTENCY_KEY',
    'give one Idempotency-Key header, with a string of printable ASCII such as "draft-7f3a"',
  );
}

/** Digits need no escaping, and `JSON.stringify` would take a good part of a call's time to find that out. */
function idsAsJson(batch: Batch): Reply {
  if (batch.shape === 'texts') return json({ ids: batch.ids });
  return { type: JSON_TYPE, body: `{"ids":["${textsOf(batch).join('","')}"]}\n` };
}

export function issueOverHttp(
  gateway: Gateway,
  request: IncomingMessage,
  keyspace: string,
  query: string,
): Reply | Promise<Reply> {
  const caller = httpCallerOf(gateway, request);
  const {
    count = '1',
    shard_key: shardKey,
    scope,
    date,
    format,
  } = readQuery(query, ['count', 'shard_key', 'scope', 'date', 'format']);
  const idempotencyKey = idempotencyKeyOf(request);
  const asText = wantsText(request, format);
  // In protobuf a count of 0 means 1, because it looks like no count. Here a script that asks for 0 must not get an ID.
  if (!/^[1-9]\d{0,14}$/.test(count))
    throw new IdmintError('INVALID_COUNT', `count must be a whole number of at least 1, not ${quote(count)}`);
  // A body would be ignored, and with it the count that its sender meant.
  if (Number(request.headers['content-length'] ?? 0) > 2 || request.headers['transfer-encoding']) {
    throw new IdmintError(
      'INVALID_REQUEST',
      'this call takes no body; give count and the other parameters in the URL',
    );
  }
  return andThen(
    gateway.issue(
      caller,
      { keyspace: unescaped(keyspace), count: Number(count), shardKey, scope, date, idempotencyKey },
      () => httpRecipientOf(request),
    ),
    (batch) => (asText ? text(textsOf(batch).join('\n')) : idsAsJson(batch)),
  );
}

export async function currentOverHttp(
  gateway: Gateway,
  request: IncomingMessage,
  keyspace: string,
  query: string,
): Promise<Reply> {
  const caller = httpCallerOf(gateway, request);
  const {
    shard_key: shardKey,
    scope,
    date,
    format,
  } = readQuery(query, ['shard_key', 'scope', 'date', 'format']);
  const asText = wantsText(request, format);
  const last = await gateway.current(caller, { keyspace: unescaped(keyspace), shardKey, scope, date });
  const [id = null] = last ? textsOf(last) : [];
  return asText ? text(id ?? '') : json({ id });
}

export async function decodeOverHttp(
  gateway: Gateway,
  request: IncomingMessage,
  keyspace: string,
  id: string,
  query: string,
): Promise<Reply> {
  const caller = httpCallerOf(gateway, request);
  const asText = wantsText(request, readQuery(query, ['format']).format);
  const decoded = await gateway.decode(caller, unescaped(keyspace), unescaped(id));
  return asText
    ? text(
        Object.entries(decoded)
          .map((field) => field.join(': '))
          .join('\n'),
      )
    : json(decoded);
}
