import { clientOf } from '../client/support';
import { ledgerOf, names, scopesOf } from '../scopes/fixtures';
import { formed, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { COUNTED } from './ledger';
import { nextIn, rebuild, recover, usedCluster } from './used-cluster';

jest.setTimeout(180_000);
afterAll(cleanUp);

test.concurrent('a node that is killed right after it has issued repeats nothing on an older copy of the store', async () => {
  const { zookeeper, nodes, ledger, goBackTo } = await usedCluster({ size: 1 });
  const [node] = nodes;
  const copy = zookeeper.copyData();
  await node.create('later', { kind: 'sequence', strict: true });
  // Far more marks and scopes than any list of the latest writes would hold.
  const scopes = names(300);
  await Promise.all(scopes.map((scope) => nextIn(node, 'chats', scope)));
  expect(await nextIn(node, 'bills', 'acme', 'draft-1')).toBe('1');
  await ledger.draw(nodes, [...COUNTED, 'later'], 5_000);
  await node.kill();
  await goBackTo(copy);

  await ledger.expectFrozen([await node.start()], /the last writes of node-a are gone.*idmint recover/);
  await rebuild(nodes);

  const stub = plainStub(node.address);
  expect([await stub.next('ledger'), await stub.next('later')]).toEqual([[5_021n], [5_001n]]);
  expect(new Set(await Promise.all(scopes.map((scope) => nextIn(node, 'chats', scope))))).toEqual(
    new Set(['2']),
  );
  expect(await nextIn(node, 'bills', 'acme', 'draft-2')).toBe('2');
  expect(await nextIn(node, 'bills', 'acme', 'draft-1')).toBe('1');
  await ledger.draw(nodes, undefined, 5_000);
});

test.concurrent('a wiped store is rebuilt as it was, and nodes and clients go on without a restart', async () => {
  const { nodes, ledger, wipe, connectString } = await usedCluster();
  const [running, restarted] = nodes;
  const client = clientOf(running, { timeoutMs: 30_000 });
  const before = await client.next('ledger');
  for (const [i, node] of [...nodes, ...nodes].entries()) await nextIn(node, 'bills', 'acme', `draft-${i}`);
  await running.admin.call('AdvanceScopes', { name: 'chats', targets: [{ scope: 'old', past: '700' }] });
  await running.admin.call('AdvanceKeyspace', { name: 'everywhere', past: '9000000' });
  await running.admin.call('RetireKeyspace', { name: 'traces' });
  const stateOf = async () => ({
    clusterId: (await running.status()).clusterId,
    keyspaces: (await running.admin.collect('ListKeyspaces')).flatMap(({ keyspaces }) =>
      keyspaces.map(({ spec, retired }) => ({ spec, retired })),
    ),
    bills: await ledgerOf(running, 'bills'),
    chats: await scopesOf(running, 'chats'),
  });
  const state = await stateOf();
  await restarted.kill();
  await wipe();

  await ledger.expectFrozen([running], /the store holds none; .*idmint recover/);
  const refused = await recover([running]);
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/node-b \(it was not reached\).*nothing was changed/),
  });
  await ledger.expectFrozen([await restarted.start()], /the store holds none/);
  expect((await restarted.status()).problems.join()).toMatch(/idmint recover/);
  const dryRun = await recover(nodes, '--dry-run');
  expect(dryRun.stdout).toMatch(
    /the store is empty\n(node-. knows 12 keyspaces, .* is whole\n){2}would rebuild/,
  );
  expect(await refusalOf(plainStub(running.address).next('orders'))).toMatchObject({
    message: expect.stringMatching(/holds none/),
  });

  await rebuild(nodes);
  expect(await stateOf()).toEqual(state);
  expect(await client.next('ledger')).toBe(before + 1n);
  expect(await nextIn(restarted, 'bills', 'acme', 'draft-9')).toBe('5');
  expect((await plainStub(running.address).next('everywhere'))[0]).toBeGreaterThan(9_000_000n);
  expect(await recover(nodes)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/nothing to recover/),
  });

  const all = [...nodes, await startNode({ name: 'node-c', zookeeper: connectString })];
  await formed(all);
  await ledger.draw(all, ['default', 'small', 'parcels', ...COUNTED], 1_000);
});
