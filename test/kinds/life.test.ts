import { formed, type NodeProcess, newNode, startCluster } from '../support/nodes';
import { cleanUp, onCleanUp } from '../support/process';
import { startProxy, type TcpProxy } from '../support/proxy';
import { type PlainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';
import { cliError, cliJson, stubsOf } from './helpers';

let nodes: NodeProcess[];
let stubs: PlainStub[];
/** All that joins the last node to ZooKeeper and to the others. */
let links: TcpProxy[];

beforeAll(async () => {
  const cluster = await startCluster({ size: 2 });
  const node = await newNode({ name: 'node-c' });
  links = await Promise.all([cluster.zookeeper.servers[0].port, node.port].map((port) => startProxy(port)));
  for (const link of links) onCleanUp(() => link.close());
  Object.assign(node.options, {
    zookeeper: links[0].address + cluster.root,
    args: ['--advertise', links[1].address],
  });
  nodes = [...cluster.nodes, await node.start()];
  stubs = stubsOf(nodes);
  await formed(nodes);
});
afterEach(heal);
afterAll(cleanUp);

function heal() {
  for (const link of links) link.release();
  return formed(nodes);
}

const nextOnEach = async (name, among = stubs) =>
  (await Promise.all(among.map((stub) => stub.next(name)))).flat();
const show = async (name) => (await nodes[1].admin.call('GetKeyspace', { name })).keyspace;
const update = (name, spec) => nodes[0].admin.call('UpdateKeyspace', { spec: { name, ...spec } });
const advance = (name, past) => nodes[0].admin.call('AdvanceKeyspace', { name, past });

async function heldByAll(name) {
  await nodes[0].create(name, { kind: 'sequence', spread: 'all' });
  // Only with IDs in hand does each node go on from its own last one.
  await eventually(async () => {
    const ids = await nextOnEach(name);
    return (await nextOnEach(name)).every((id, i) => id === ids[i] + 1n);
  });
}

describe('update', () => {
  test('a raised max lets a used-up sequence go on, on every node', async () => {
    await nodes[0].create('small', { kind: 'sequence', max: '5' });
    await stubs[0].next('small', 5);
    expect(await cliError(nodes[1], 'next', 'small')).toContain('idmint keyspace update small --max N');
    await nodes[1].cli('keyspace', 'update', 'small', '--max', '8');
    expect((await nextOnEach('small')).sort()).toEqual([6n, 7n, 8n]);
  });

  test('a wider spread gives a sequence more owners, and a narrower one takes them away', async () => {
    await nodes[0].create('hot', { kind: 'sequence' });
    const ids = [];
    for (const spread of [3, 2, 1]) {
      await update('hot', { spread: `${spread}` });
      expect((await show('hot')).owners).toHaveLength(spread);
      ids.push(...(await nextOnEach('hot')));
    }
    expect(new Set(ids).size).toBe(9);
  });

  let made = 0;
  test.each([
    [{ kind: 'sequence' }, { start: '5' }],
    [{ kind: 'sequence' }, { step: '2' }],
    [{ kind: 'sequence' }, { strict: true }],
    [{ kind: 'sequence', strict: true }, { strict: false }],
    [{ kind: 'sequence', max: '100' }, { max: '99' }],
    [{ kind: 'sequence', max: '100', scramble: true }, { max: '200' }],
    [{ kind: 'snowflake' }, { epoch: '2020-01-01' }],
    [{ kind: 'code', template: '{counter:3}' }, { template: '{counter:4}' }],
    [{ kind: 'code', template: '{time:yy}{counter:3}' }, { zone: 'Asia/Tokyo' }],
    [{ kind: 'uuid' }, { version: 4 }],
  ])('%j cannot change to %j', async (spec, change) => {
    const name = `fixed-${++made}`;
    await nodes[0].create(name, spec);
    const before = (await show(name)).spec;
    await expect(update(name, { spread: '2', ...change })).rejects.toMatchObject({
      reason: 'IMMUTABLE_SETTING',
      message: expect.stringContaining(`${Object.keys(change)} cannot change`),
    });
    expect((await show(name)).spec).toEqual(before);
  });
});

test('of nodes that create one name at the same moment, one succeeds', async () => {
  const results = await Promise.allSettled(
    nodes.map((node, i) => node.create('raced', { kind: 'sequence', start: `${i + 1}00` })),
  );
  const outcomes = results.map((result) => (result.status === 'rejected' ? result.reason.code : 'OK'));
  expect(outcomes.toSorted()).toEqual(['ALREADY_EXISTS', 'ALREADY_EXISTS', 'OK']);
  expect(await stubs[0].next('raced')).toEqual([BigInt(`${outcomes.indexOf('OK') + 1}00`)]);
});

test('a retired keyspace issues on no node, still decodes, and keeps its name', async () => {
  await nodes[0].create('old', { kind: 'sequence', spread: 'all' });
  await nextOnEach('old');
  await nodes[0].cli('keyspace', 'retire', 'old');
  for (const stub of stubs)
    expect(await refusalOf(stub.next('old'))).toMatchObject({
      code: 'FAILED_PRECONDITION',
      reason: 'KEYSPACE_RETIRED',
    });
  expect(await stubs[2].call('Decode', { keyspace: 'old', id: '1' })).toMatchObject({ index: '0' });
  await expect(nodes[1].create('old', { kind: 'uuid' })).rejects.toThrow('its name stays taken');
  await expect(update('old', { spread: '1' })).rejects.toThrow('is retired');
  expect(await show('old')).toMatchObject({ retired: true });
});

describe('show', () => {
  test('gives what is left on all nodes, and no forecast from a few seconds', async () => {
    await nodes[0].create('busy', { kind: 'sequence', max: '1000000', spread: 'all' });
    expect((await show('busy')).usage).toEqual({ rate: 0, left: '1000000', used: 0, tooEarly: true });
    const startMs = Date.now();
    await Promise.all(stubs.map((stub) => stub.next('busy', 1_000)));
    // The figure is too low while a segment is on its way to a node.
    const { rate, used, runsOut } = await eventually(async () => {
      const shown = await cliJson(nodes[1], 'keyspace', 'show', 'busy');
      expect(shown.left).toBe('997000');
      return shown;
    });
    const tookMs = Date.now() - startMs;
    expect(rate).toBeGreaterThan(3_000 / (11 + tookMs / 1000));
    expect(rate).toBeLessThan(310);
    expect([used, runsOut]).toEqual([0.003, undefined]);
    expect(await nodes[1].cli('keyspace', 'show', 'busy')).toMatch(/^runs out +no forecast yet$/m);
  });

  test('gives the end of the time field for a counter that restarts before it is full', async () => {
    await nodes[0].create('roomy', { kind: 'code', template: '{time:yy}{counter:15}' });
    await stubs[0].texts('roomy', 9);
    expect((await show('roomy')).usage).toMatchObject({ runsOut: '2100-01-01T00:00:00.000Z' });
  });
});

test('on a node without ZooKeeper, only a strict keyspace stops', async () => {
  await heldByAll('counted');
  await nodes[0].create('ordered', { kind: 'sequence', strict: true, spread: 'all' });
  await nodes[0].create('random', { kind: 'uuid' });
  await nodes[0].create('timed', { kind: 'code', template: '{time:yyMMddHHmmss}{infix:3}{serial:3}' });
  const draw = (keyspace) => stubs[2].call('Next', { keyspace });
  const lasting = ['default', 'counted', 'random', 'timed'];
  await Promise.all([...lasting, 'ordered'].map(draw));
  for (const link of links) link.refuse();
  expect(await refusalOf(draw('ordered'))).toMatchObject({ code: 'UNAVAILABLE' });
  await Promise.all(lasting.map(draw));
});

describe('advance', () => {
  const PAST = 8_412_907n;
  const tooLow = (ids) => ids.filter((id) => id <= PAST);

  test('once it has returned, no node issues that ID or a lower one', async () => {
    await heldByAll('moved');
    await nodes[0].cli('keyspace', 'advance', 'moved', '--past', `${PAST}`);
    const ids = await nextOnEach('moved');
    expect(tooLow(ids)).toEqual([]);
    expect(ids).toContain(PAST + 1n);
    await advance('moved', '5');
    expect((await nextOnEach('moved')).filter((id, i) => id <= ids[i])).toEqual([]);
  });

  test('keeps to the steps, and is refused where it makes no sense', async () => {
    await nodes[0].create('stepped', { kind: 'sequence', start: '3', step: '10', max: '1000' });
    await nodes[0].create('mixed', { kind: 'sequence', max: '1000', scramble: true });
    await expect(advance('stepped', '993')).rejects.toThrow('max (1000)');
    for (const name of ['mixed', 'default'])
      await expect(advance(name, '5')).rejects.toMatchObject({ reason: 'WRONG_KIND' });
    await advance('stepped', '103');
    expect(await stubs[2].next('stepped')).toEqual([113n]);
  });

  test('says so while a holder of lower IDs is cut off, and succeeds when it is back', async () => {
    await heldByAll('cut');
    for (const link of links) link.refuse();
    await expect(advance('cut', `${PAST}`)).rejects.toMatchObject({
      reason: 'ADVANCE_UNCONFIRMED',
      message: expect.stringContaining('but node-c did not answer'),
    });
    expect(tooLow(await nextOnEach('cut'))).toHaveLength(1);
    await heal();
    await advance('cut', `${PAST}`);
    expect(tooLow(await nextOnEach('cut'))).toEqual([]);
  });

  test('says so when a holder is dead, until it is told that the node is stopped', async () => {
    await heldByAll('dead');
    await nodes[2].kill();
    const command = ['keyspace', 'advance', 'dead', '--past', `${PAST}`];
    expect(await cliError(nodes[0], ...command)).toMatch(/node-c did not answer.*--assume-stopped/);
    await nodes[0].cli(...command, '--assume-stopped');
    await advance('dead', `${PAST}`);
    await nodes[2].start();
    expect(tooLow(await nextOnEach('dead', stubsOf(nodes)))).toEqual([]);
  });
});
