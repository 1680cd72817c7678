import { join } from 'node:path';
import { load, type Measure } from './contenders';
import type { Race } from './race';
import { GAPLESS, SCOPED } from './scoped-keyspace';
import { scopedContender } from './scoped-races';
import { pinnedCluster } from './servers';

const WITHOUT_JOURNAL = {
  NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, 'without-journal.js'))}`,
};

async function strict(callers: number, env = {}): Promise<Measure> {
  const { nodes } = await pinnedCluster(1, { env });
  await nodes[0].create('ids', { kind: 'sequence', strict: true });
  return load('client', { server: nodes[0].address, keyspace: 'ids', callers });
}

const WORKS: [key: string, work: string, start: (env?: Record<string, string>) => Promise<Measure>][] = [
  ['strict-100', 'strict, 100 callers', (env) => strict(100, env)],
  ['strict-1', 'strict, 1 caller', (env) => strict(1, env)],
  ['scoped', '200,000 scopes, 100 callers', (env) => scopedContender(SCOPED, 100, env)],
  ['gapless', 'gapless, 200,000 scopes, 100 callers', (env) => scopedContender(GAPLESS, 100, env)],
];

export const JOURNAL_RACES = WORKS.map(
  ([key, work, start]): Race => ({
    key: `journal-${key}`,
    work,
    peer: 'the same without a journal',
    target: 0.85,
    start: async () => [await start(), await start(WITHOUT_JOURNAL)],
  }),
);
