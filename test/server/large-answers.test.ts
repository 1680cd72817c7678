import { Agent } from 'node:http';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { IdService } from '../../dist/protocol/id-service';
import { DEPLOYED_HEAP, memoryOf, memoryProbe } from '../support/memory';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';
import { asker, httpCall, outcomeOf, SERVED } from './fixtures';

const LARGEST = { keyspace: 'uuids', count: 100_000 };

let node: NodeProcess;
beforeAll(async () => {
  node = await startNode({ env: memoryProbe(DEPLOYED_HEAP) });
  await node.create('uuids', { kind: 'uuid' });
  await node.create('orders', { kind: 'sequence' });
});
afterAll(cleanUp);

/** A gRPC client that sends requests and reads nothing. */
function deafClient() {
  const session = connectHttp2(`http://${node.address}`).on('error', () => {});
  const call = (method: 'Next' | 'Stream', request: object, repeats = 1) => {
    const { path, requestSerialize } = IdService.service[method];
    const message = requestSerialize(request);
    const frame = Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]);
    session
      .request({ ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' })
      .on('error', () => {})
      .end(Buffer.alloc(frame.length * repeats, frame));
  };
  return { call, close: () => session.destroy() };
}

/** Resolves with how many IDs of `orders` have been issued, once that has stopped rising. */
async function issuedAtRest() {
  const stub = plainStub(node.address);
  let last = 0n;
  return eventually(
    async () => {
      const before = last;
      [last] = await stub.next('orders');
      return last === before + 1n && Number(last);
    },
    { intervalMs: 300 },
  );
}

test.each([
  [1, 20_000],
  [100_000, 600_000],
])('a stream that asks for %d at a time and is never read stops being served', async (count, most) => {
  const [before, first] = [await memoryOf(node), await issuedAtRest()];
  const client = deafClient();
  client.call('Stream', { keyspace: 'orders', count }, 500_000);
  const probe = plainStub(node.address);
  let probes = 0;
  await eventually(async () => Number((await probe.next('orders'))[0]) - first - ++probes >= 1_000);
  expect((await issuedAtRest()) - first).toBeLessThan(most);
  expect((await memoryOf(node)).liveMiB - before.liveMiB).toBeLessThan(10);
  client.close();
});

test('a connection may have large answers without end, as long as it reads them', async () => {
  // Each way sends more than a connection may have under way.
  const stub = plainStub(node.address);
  const ask = asker(stub);
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  const post = { method: 'POST', agent };
  for (let i = 0; i < 3; i++) {
    expect(await outcomeOf(stub.call('Next', LARGEST))).toBe(SERVED);
    expect(await ask('uuids', 100_000)).toBe(SERVED);
    expect((await httpCall(node, '/v1/keyspaces/orders/ids?count=100000', post)).status).toBe(200);
  }
  agent.destroy();
});

test('hundreds of the largest calls, never read, take bounded memory and give it back', async () => {
  const before = await memoryOf(node);
  const clients = Array.from({ length: 6 }, deafClient);
  for (const [i, client] of clients.entries())
    for (let n = 0; n < 50; n++) client.call(i % 2 ? 'Next' : 'Stream', LARGEST);
  const socket = connect(node.httpPort, '127.0.0.1').on('error', () => {});
  socket.write('POST /v1/keyspaces/uuids/ids?count=100000 HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(100));

  const stub = plainStub(node.address);
  await eventually(async () => expect(await outcomeOf(stub.call('Next', LARGEST))).toBe('BUSY'), {
    timeoutMs: 30_000,
  });
  expect(await stub.next('orders', 4_096)).toHaveLength(4_096);
  const during = await memoryOf(node);
  expect(during.liveMiB - before.liveMiB).toBeLessThan(128);
  expect(during.peakMiB).toBeLessThan(512);

  for (const client of clients) client.close();
  socket.destroy();
  await eventually(() => stub.call('Next', LARGEST));
  await eventually(async () => expect((await memoryOf(node)).liveMiB - before.liveMiB).toBeLessThan(5));
});
