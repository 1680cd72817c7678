import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { idmintOk, type NodeProcess } from '../support/nodes';
import { tempDirectory } from '../support/process';
import { load } from './contenders';
import { LAST_NUMBER, scopeName } from './load/scopes';
import { timeMs } from './report';

export const KEYSPACE = 'tenants';
export const SCOPED = { kind: 'sequence', scoped: true };
export const GAPLESS = { ...SCOPED, gapless: true, receiptRoom: 4_096 };

const ROWS_PER_WRITE = 100_000;
const COMMAND_LIMIT_MS = 3_600_000;

/** How long a client command takes. */
export const timeCommand = (node: NodeProcess, ...args: string[]) =>
  timeMs(() => idmintOk([...args, '--server', node.address], { timeoutMs: COMMAND_LIMIT_MS }));

/** Creates the keyspace, and imports its scopes from a sorted CSV file. Resolves with how long the import took. */
export async function createScopes(node: NodeProcess, spec: object, scopes: number) {
  await node.create(KEYSPACE, { ...spec, maxScopes: 2 * scopes });
  const file = join(tempDirectory(), 'scopes.csv');
  for (let from = 0; from < scopes; from += ROWS_PER_WRITE) {
    const length = Math.min(ROWS_PER_WRITE, scopes - from);
    appendFileSync(
      file,
      Array.from({ length }, (_, i) => `${scopeName(from + i)},${LAST_NUMBER}\n`).join(''),
    );
  }
  return timeCommand(node, 'keyspace', 'advance', KEYSPACE, '--from', file);
}

/** Callers of the client, who pick scopes uniformly. In a gapless keyspace each call has a new UUID as its key. */
export function scopedCallers(nodes: NodeProcess[], spec, scopes: number, callers = 100) {
  return load('scopedClient', {
    servers: nodes.map(({ address }) => address),
    keyspace: KEYSPACE,
    keyed: spec.gapless,
    isText: spec.kind === 'code',
    scopes,
    callers,
  });
}
