import { GAPLESS, ledgerOf, names, SCOPED, scopesOf, waysTo } from '../scopes/fixtures';
import type { NodeProcess } from '../support/nodes';

// The scoped and gapless keyspaces that the fixtures have from format 2 on.

const SCOPES = ['acme', 'a/b "é" 👩‍🎨'];
/** Enough to be folded into more than one page. */
const IMPORTED = names(140, 'x'.repeat(120));
const TABLES = {
  bills: { ...GAPLESS, kind: 'code', template: 'B-{time:yyyy}-{counter:6}', zone: 'Europe/Berlin' },
  chats: { ...SCOPED, start: '100', step: '2', remember: 'forever' },
};

export async function createTables(node: NodeProcess) {
  for (const [name, spec] of Object.entries(TABLES)) await node.create(name, spec);
  const targets = IMPORTED.map((scope, i) => ({ scope, past: `${100 + 2 * i}` }));
  await node.admin.call('AdvanceScopes', { name: 'chats', targets });
  await node.admin.call('AdvanceScopes', { name: 'bills', targets: [{ scope: 'acme', past: '55' }] });
}

/** Draws in each keyspace, and resolves with what a later release must find. */
export async function useTables(node: NodeProcess) {
  const { Next } = waysTo(node);
  const ledgers = {};
  for (const name of Object.keys(TABLES)) {
    for (const scope of SCOPES) await Next(name, { scope, idempotencyKey: `on ${node.name}` });
    ledgers[name] = await ledgerOf(node, name);
  }
  return { ledgers, counts: (await scopesOf(node, 'chats')).map(({ count }) => Number(count)) };
}

export async function expectTablesToGoOn(node: NodeProcess, before: Awaited<ReturnType<typeof useTables>>) {
  const { Next } = waysTo(node);
  const scopes = await scopesOf(node, 'chats');
  expect(scopes.map(({ scope }) => scope)).toEqual([...SCOPES, ...IMPORTED].sort());
  expect(scopes.map(({ count }) => Number(count))).toEqual(before.counts);
  for (const name of Object.keys(TABLES)) {
    const entries = before.ledgers[name];
    expect(await ledgerOf(node, name)).toEqual(entries);
    for (const { id, scope, idempotencyKey } of entries.filter(({ jump }) => !jump))
      expect(await Next(name, { scope, idempotencyKey })).toEqual([id]);
    const [id] = await Next(name, { scope: 'acme', idempotencyKey: 'new' });
    expect(id > entries.findLast(({ scope }) => scope === 'acme').id).toBe(true);
  }
}
