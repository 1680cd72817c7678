import { once } from 'node:events';
import { clientOf } from '../client/support';
import { bearer } from '../server/fixtures';
import type { NodeProcess } from '../support/nodes';
import { plainStub } from '../support/stub';

export const SCOPED = { kind: 'sequence', scoped: true };
export const GAPLESS = { ...SCOPED, gapless: true };
export const TICKETS = { kind: 'code', template: '{scope}-{counter}', scoped: true };

export const ODD_SCOPES = [
  'a/b',
  '/',
  '..',
  '.',
  '%2F',
  'a b+c&d=e',
  ' padded ',
  `"quoted" 'twice' \\`,
  '<img src=x>',
  '__proto__',
  '{counter}',
  '$&',
  '👩‍🎨',
  '\u{10FFFF}',
  '\uFFFC',
  '\uFEFFmarked',
  'line\u2028break',
  'Acme',
  'acme',
  'caf\u00e9',
  'cafe\u0301',
  'x'.repeat(128),
  'é'.repeat(64),
];

export const names = (count: number, prefix = 's') =>
  Array.from({ length: count }, (_, i) => prefix + `${i}`.padStart(5, '0'));

export interface Call {
  scope?: string;
  idempotencyKey?: string;
  count?: number;
}

export const WAYS = ['Next', 'Batch', 'Reserve', 'Stream', 'HTTP', 'client'] as const;

/** Each way to ask a node for IDs. All resolve with the IDs as text, or reject with the reason for the refusal. */
export function waysTo(node: NodeProcess, token?: string) {
  const stub = plainStub(node.address, { headers: bearer(token) });
  const client = clientOf(node, { token, timeoutMs: 30_000 });
  const idsIn = ({ ids, textIds = [], refusal }): string[] => {
    if (refusal) throw refusal;
    return [...ids, ...textIds];
  };
  return {
    Next: async (keyspace: string, call: Call = {}) => idsIn(await stub.call('Next', { keyspace, ...call })),
    Batch: async (keyspace: string, call: Call = {}) =>
      idsIn((await stub.call('Batch', { calls: [{ keyspace, ...call }] })).answers[0]),
    async Reserve(keyspace: string, call: Call = {}) {
      const { ranges } = await stub.call('Reserve', { keyspace, ...call });
      return ranges.flatMap(({ first, count, step }) =>
        Array.from({ length: count }, (_, i) => `${BigInt(first) + BigInt(i) * BigInt(step)}`),
      );
    },
    async Stream(keyspace: string, call: Call = {}) {
      const stream = stub.stream().end({ keyspace, ...call });
      return idsIn((await once(stream, 'data'))[0]);
    },
    async HTTP(keyspace: string, { scope, idempotencyKey, count = 1 }: Call = {}) {
      const query = new URLSearchParams({ count: `${count}`, ...(scope !== undefined && { scope }) });
      const key = idempotencyKey !== undefined && { 'idempotency-key': JSON.stringify(idempotencyKey) };
      const headers = { ...bearer(token), ...key };
      const response = await node.http(`/v1/keyspaces/${keyspace}/ids?${query}`, { method: 'POST', headers });
      const { ids, error } = await response.json();
      return idsIn({ ids, refusal: error });
    },
    client: async (keyspace: string, { count = 1, ...options }: Call = {}) =>
      client.nextManyText(keyspace, count, options),
  };
}

/** Every page of the ledger. */
export async function ledgerOf({ admin }: NodeProcess, name: string, search = {}) {
  const entries = [];
  let pageToken = '';
  do {
    const page = await admin.call('ListLedger', { name, ...search, pageToken });
    entries.push(...page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken !== '');
  return entries;
}

/** The ledger with a short line for each entry, such as "7 draft" or "8..20 advance". */
export async function linesOf(node: NodeProcess, name: string, search = {}) {
  return (await ledgerOf(node, name, search)).map(({ id, lastId, jump, idempotencyKey }) =>
    jump ? `${id}..${lastId} ${jump}` : `${id} ${idempotencyKey}`,
  );
}

/** Every page of a keyspace's scopes. */
export async function scopesOf({ admin }: NodeProcess, name: string, pageSize = 0) {
  const scopes = [];
  for (let more = true; more; ) {
    const page = await admin.call('ListScopes', { name, pageSize, after: scopes.at(-1)?.scope });
    scopes.push(...page.scopes);
    more = page.more;
  }
  return scopes;
}
