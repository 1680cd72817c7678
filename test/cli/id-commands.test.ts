import { tokensFile } from '../server/fixtures';
import { CLI, idmintOk, type NodeProcess, startNode } from '../support/nodes';
import { freePort } from '../support/ports';
import { cleanUp, run } from '../support/process';

let node: NodeProcess;

beforeAll(async () => {
  node = await startNode();
});
afterAll(cleanUp);

test('serve logs JSON lines into a pipe, and says how to get a first ID', () => {
  const messages = node.log
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(messages).toContainEqual(
    expect.objectContaining({ level: 'info', msg: 'serving', grpc: node.address }),
  );
  expect(node.log).toContain(`http://${node.httpAddress}/v1/keyspaces/default/ids`);
});

test('next prints an ID of the default keyspace, which decode takes apart', async () => {
  const id = await node.cli('next');
  const time = new Date(Number(BigInt(id) >> 22n) + Date.UTC(2026, 0)).toISOString();
  expect(JSON.parse(await node.cli('decode', id, '--json'))).toMatchObject({ time, fallback: false });
  expect(await node.cli('decode', id)).toMatch(new RegExp(`^time +${time}$`, 'm'));
});

test('a keyspace that create has made is listed, shown, and counts one ID a line', async () => {
  await node.cli('keyspace', 'create', 'orders', '--kind', 'sequence', '--start', '1000', '--step', '5');
  expect(await node.cli('next', 'orders', '-n', '3')).toBe('1000\n1005\n1010');
  expect(await node.cli('keyspace', 'list')).toMatch(/^orders +sequence +from 1000 by 5/m);
  expect(await node.cli('keyspace', 'show', 'orders')).toMatch(/^step +5$/m);
});

test('next --json prints one document of strings, for more IDs than one call gives', async () => {
  await node.create('bulk', { kind: 'sequence' });
  const { ids } = JSON.parse(await node.cli('next', 'bulk', '-n', '100002', '--json'));
  expect([ids.length, new Set(ids).size, ids[0], ids.at(-1)]).toEqual([100_002, 100_002, '1', '100002']);
});

test('next never asks in parts with an idempotency key, because each part would get the same IDs', async () => {
  const token = 'slow-token-0123456789';
  const tokens = tokensFile({ name: 'slow', token, rights: ['issue', 'admin'], rate: 3 });
  const limited = await startNode({ args: ['--tokens', tokens] });
  const cli = (command: string) => limited.cli(...command.split(' '), '--token', token);
  await cli('keyspace create bills --kind sequence --gapless');
  for (const count of [4, 100_001])
    await expect(cli(`next bills -n ${count} --idempotency-key draft`)).rejects.toThrow(`${count}`);
  expect(await cli('next bills -n 3 --idempotency-key draft')).toBe('1\n2\n3');
});

test('next asks in parts for more than a layout supplies to one call', async () => {
  await node.create('slow', { kind: 'snowflake', layout: 'time:41,worker:10,sequence:1' });
  expect(new Set((await node.cli('next', 'slow', '-n', '4001')).split('\n')).size).toBe(4_001);
});

test('next ends quietly when its reader has had enough', async () => {
  const pipeline = ['sh', '-c', '"$@" | head -n 2', 'sh', ...CLI, 'next', '-n', '1000000000'];
  expect(await run(pipeline, { env: { IDMINT_SERVER: node.address } })).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^\d+\n\d+\n$/),
    stderr: '',
  });
});

test('next passes over a server that is down', async () => {
  expect(await idmintOk(['next', '--server', `127.0.0.1:${await freePort()},${node.address}`])).toMatch(
    /^\d+$/,
  );
});

test('decode --layout needs no server', async () => {
  const env = { IDMINT_SERVER: `127.0.0.1:${await freePort()}` };
  const json = await idmintOk(['decode', '175928847299117063', '--layout', 'discord', '--json'], { env });
  expect(JSON.parse(json)).toMatchObject({ time: '2016-04-30T11:18:25.796Z', worker: 0, sequence: 7 });
});

test('decode --from --to gives bounds round the IDs of that time', async () => {
  const id = BigInt(await node.cli('next'));
  const unixMs = `${Number(id >> 22n) + Date.UTC(2026, 0)}`;
  expect(JSON.parse(await node.cli('decode', '--from', unixMs, '--to', unixMs, '--json'))).toEqual({
    lowest: `${(id >> 22n) << 22n}`,
    highest: `${id | (2n ** 22n - 1n)}`,
  });
});
