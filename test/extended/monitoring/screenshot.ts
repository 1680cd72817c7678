// Takes docs/status-page.png from a real cluster: node --import tsx test/extended/monitoring/screenshot.ts
import { join } from 'node:path';
import { formed, idmintOk, startNode } from '../../support/nodes';
import { cleanUp, onCleanUp, ROOT } from '../../support/process';
import { plainStub } from '../../support/stub';
import { delay } from '../../support/wait';
import { startZooKeeper } from '../../support/zookeeper';
import { launchBrowser } from './browser';

const SECONDS = 12;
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
  for (const i of [0, 1, 2]) nodes.push(await startNode({ name: `idmint-${i}`, zookeeper }));
  await formed(nodes);
  const stub = plainStub(nodes[0].address);
  for (const [name, , spec] of KEYSPACES) await nodes[0].create(name, spec);
  const page = await (await launchBrowser()).newPage({ viewport: { width: 1100, height: 600 } });
  for (let second = 0; second < SECONDS; second++)
    await Promise.all([
      delay(1000),
      ...KEYSPACES.map(([name, rate]) => stub.call('Next', { keyspace: name, count: rate })),
    ]);
  const [id] = await stub.next('events');
  await page.goto(`http://${nodes[0].httpAddress}/?keyspace=events&id=${id}`);
  // The one edit: addresses as they are in Kubernetes, in place of loopback ports.
  for (const { name, address } of nodes) {
    await page.getByText(address).evaluate((cell, text) => cell.replaceChildren(text), `${name}.idmint:7070`);
  }
  await page.screenshot({ path: join(ROOT, 'docs/status-page.png'), fullPage: true });
}

main().finally(cleanUp);
