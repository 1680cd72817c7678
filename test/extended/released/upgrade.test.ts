import { errorOf } from '../../recovery/commands';
import { GAPLESS, SCOPED, waysTo } from '../../scopes/fixtures';
import { outcomeOf } from '../../server/fixtures';
import { directStore } from '../../support/direct-store';
import { CLI, formed, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';
import { eventually } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { FIRST_RELEASE as first, restartAs } from './releases';

jest.setTimeout(300_000);

const NEWER = /has format 2.*upgrade idmint/s;

afterEach(cleanUp);

test('a cluster that 0.1.0 made takes scoped keyspaces only once no such member is left, and then shuts them out', async () => {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const connectString = zookeeper.connectString('/upgraded');
  await first.cli('init', '--zookeeper', connectString);
  const [a, b, c] = await Promise.all(
    ['a', 'b', 'c'].map((name) => startNode({ name, zookeeper: connectString, command: first.command })),
  );
  await a.create('orders', { kind: 'sequence', strict: true });
  await plainStub(a.address).next('orders', 5);
  await a.create('unused', { kind: 'sequence' });
  const refusal = (...flags: string[]) => errorOf('upgrade', ...flags, '--server', a.address);
  const expectNothingNew = async () => {
    for (const spec of [
      SCOPED,
      { kind: 'sequence', gapless: true },
      { kind: 'code', template: 'N{counter}' },
    ]) {
      await expect(a.create('new', spec)).rejects.toThrow(/idmint upgrade/);
      const apply = a.admin.call('ApplyKeyspaces', { specs: [{ name: 'new', ...spec }] });
      expect(await outcomeOf(apply)).toBe('NOT_UPGRADED');
    }
    expect(await outcomeOf(a.admin.call('DeleteKeyspace', { name: 'unused' }))).toBe('NOT_UPGRADED');
  };
  expect(await refusal()).toMatch(/older idmint/);

  await restartAs(a, CLI);
  await formed([a, b, c]);
  await expectNothingNew();
  expect(await refusal()).toMatch(/are running idmint 0.1.0: b, c;/);
  expect(await refusal('--forget', 'b', '--forget', 'c')).toMatch(/are running idmint 0.1.0: b, c;/);

  // A member is noted in the background, so c must not leave before that.
  const store = await directStore(connectString);
  await eventually(async () => expect((await store.read('/older-members'))?.data).toContain('"c"'));
  await c.stop();
  await restartAs(b, CLI);
  await restartAs(a, CLI);
  await formed([a, b]);
  expect(await refusal()).toMatch(/last seen: c;/);
  await expectNothingNew();

  expect(await a.cli('upgrade', '--forget', 'c')).toMatch(/^upgraded the cluster/);
  await b.create('bills', GAPLESS);
  for (const node of [a, b])
    expect(await waysTo(node).Next('bills', { scope: 'acme', idempotencyKey: 'draft' })).toEqual(['1']);
  expect(await b.cli('upgrade')).toMatch(/upgraded already/);
  expect(await plainStub(b.address).next('orders')).toEqual([6n]);
  await expect(c.start()).rejects.toThrow(NEWER);
  await formed([a, b, await restartAs(c, CLI)]);
});

test('a data directory of 0.1.0 needs no step, and can go back until it has a scoped keyspace', async () => {
  const node = await startNode({ command: first.command });
  await node.create('orders', { kind: 'sequence', strict: true });
  for (const [i, command] of [CLI, first.command, CLI].entries())
    expect(await plainStub((await restartAs(node, command)).address).next('orders')).toEqual([BigInt(i + 1)]);
  await node.create('chats', SCOPED);
  expect(await waysTo(node).Next('chats', { scope: 'a' })).toEqual(['1']);
  await expect(restartAs(node, first.command)).rejects.toThrow(NEWER);
});
