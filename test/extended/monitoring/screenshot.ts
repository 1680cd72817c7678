// Takes docs/status-page.png from a real cluster, in about eleven minutes:
//   node --import tsx test/extended/monitoring/screenshot.ts
import { join } from 'node:path';
import { formed, idmintOk, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, ROOT } from '../../support/process';
import { plainStub } from '../../support/stub';
import { delay } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { launchBrowser } from './browser';

/** A forecast needs ten minutes of history. */
const SECONDS = 620;
const KEYSPACES = [
  ['events', 9_400, { kind: 'snowflake' }],
  ['sessions', 1_250, { kind: 'uuid' }],
  ['orders', 85, { kind: 'code', template: 'ORD{time:yyMMddHHmmss}{infix:3}{serial:4}', scramble: true }],
  ['customers', 6, { kind: 'sequence', start: '8412908', max: '2147483647' }],
  ['invoices', 2, { kind: 'code', template: 'INV-{time:yyyyMMdd}-{counter:6}{check}', strict: true }],
] as const;

async function main() {
  const ensemble = await startZooKeeper();
  onCleanUp(() => ensemble.close());
  const zookeeper = ensemble.connectString('/idmint');
  await idmintOk(['init', '--zookeeper', zookeeper]);
  const nodes = [];
  for (const i of [0, 1, 2])
    nodes.push(await startNode({ name: `idmint-${i}`, zookeeper, args: ['--session-timeout', '20'] }));
  await formed(nodes);
  const stub = plainStub(nodes[0].address);
  for (const [name, , spec] of KEYSPACES) await nodes[0].create(name, spec);
  await nodes[0].create('messages', { kind: 'sequence', scoped: true });
  for (let second = 0; second < SECONDS; second++)
    await Promise.all([
      delay(1000),
      stub.call('Next', { keyspace: 'messages', count: 40, scope: `chat-${second}` }),
      ...KEYSPACES.map(([name, rate]) => stub.call('Next', { keyspace: name, count: rate })),
    ]);
  const page = await (await launchBrowser()).newPage({ viewport: { width: 1100, height: 600 } });
  const [id] = await stub.next('events');
  await page.goto(`http://${nodes[0].httpAddress}/?id=${id}`);
  await page.route('**', () => {});
  // The one edit: addresses as they are in Kubernetes, in place of loopback ports.
  await page.locator('main').evaluate(
    (main, addresses) => {
      for (const [from, to] of addresses) main.innerHTML = main.innerHTML.replaceAll(from, to);
    },
    nodes.flatMap(({ name, address, httpAddress }) => [
      [address, `${name}.idmint:7070`],
      [httpAddress, `${name}.idmint:7071`],
    ]),
  );
  await page.screenshot({ path: join(ROOT, 'docs/status-page.png'), fullPage: true });
}

main().finally(cleanUp);
