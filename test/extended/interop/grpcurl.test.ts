import { join } from 'node:path';
import { type NodeProcess, startNode } from '../../support/nodes';
import { cleanUp, ROOT, run } from '../../support/process';
import { eventually } from '../../support/wait';

let node: NodeProcess;

beforeAll(async () => {
  node = await startNode({ args: ['--drain-delay', '60'] });
});
afterAll(cleanUp);

/** It gets no proto files, so all that it knows comes from reflection. */
const grpcurl = (args: string[], ...flags: string[]) =>
  run([join(ROOT, '.cache/bin/grpcurl'), '-plaintext', ...flags, node.address, ...args]);

async function outputOf(args: string[], ...flags: string[]) {
  const { stdout, ...rest } = await grpcurl(args, ...flags);
  expect(rest).toEqual({ code: 0, stderr: '' });
  return stdout;
}

const call = async (method: string, request: object) =>
  JSON.parse(await outputOf([method], '-d', JSON.stringify(request)));

test('reflection lists the services, and describes each', async () => {
  expect((await outputOf(['list'])).split('\n')).toEqual(
    expect.arrayContaining(['idmint.v1.IdService', 'idmint.v1.AdminService', 'grpc.health.v1.Health']),
  );
  expect(await outputOf(['describe'])).toMatch(/rpc Stream \( stream \S*StreamRequest \)/);
});

test('calls built from reflection work, with the field names of the proto files', async () => {
  const spec = { name: 'orders', kind: 'code', template: 'A{shard:2}-{counter:3}', shards: 16 };
  await call('idmint.v1.AdminService/CreateKeyspace', { spec });
  expect(await call('idmint.v1.IdService/Next', { keyspace: 'orders', shard_key: 0 })).toEqual({
    textIds: ['A00-001'],
  });
  const calls = [{ keyspace: 'orders', shard_key: 1 }, { keyspace: 'absent' }];
  expect(await call('idmint.v1.IdService/Batch', { calls })).toMatchObject({
    answers: [{ textIds: ['A01-002'] }, { refusal: { reason: 'KEYSPACE_NOT_FOUND' } }],
  });
  const { ids } = await call('idmint.v1.IdService/Next', { keyspace: 'default', count: 2 });
  expect(await call('idmint.v1.IdService/Decode', { keyspace: 'default', id: ids[1] })).toMatchObject({
    kind: 'snowflake',
  });
  expect(await call('idmint.v1.IdService/Stream', { keyspace: 'default', request_id: 7 })).toMatchObject({
    requestId: 7,
  });
});

test('a refusal has its status and its reason', async () => {
  const { stdout, stderr } = await grpcurl(
    ['idmint.v1.IdService/Next'],
    '-v',
    '-d',
    '{"keyspace":"nowhere"}',
  );
  expect(stderr).toMatch('Code: NotFound');
  expect(stdout).toMatch('idmint-reason: KEYSPACE_NOT_FOUND');
});

test('health says SERVING until the node drains', async () => {
  const health = (service: string) => call('grpc.health.v1.Health/Check', { service });
  for (const service of ['', 'idmint.v1.IdService'])
    expect(await health(service)).toEqual({ status: 'SERVING' });
  node.stop();
  await eventually(async () => expect(await health('')).toEqual({ status: 'NOT_SERVING' }));
});
