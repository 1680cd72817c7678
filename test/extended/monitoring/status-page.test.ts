import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { startGuardedNode, TOKENS } from '../../monitoring/guarded-node';
import { formed, type NodeProcess, startCluster, startNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { plainStub } from '../../support/stub';
import { launchBrowser } from './browser';

let browser: Browser;
let nodes: NodeProcess[];
let page: Page;
let complaints: string[];
let requested: string[];

beforeAll(async () => {
  browser = await launchBrowser();
  const cluster = await startCluster({ size: 2 });
  nodes = [
    ...cluster.nodes,
    await startNode({ name: 'node-c', zookeeper: cluster.connectString, args: ['--weight', '2'] }),
  ];
  await formed(nodes);
  await nodes[0].create('invoices', { kind: 'code', template: 'INV-{counter:9}' });
  await nodes[0].create('orders', { kind: 'sequence' });
}, 120_000);
afterEach(() => page.close());
afterAll(cleanUp);

async function open(node = nodes[0], options?: BrowserContextOptions) {
  page = await browser.newPage(options);
  complaints = [];
  requested = [];
  page.on('console', (message) => complaints.push(message.text()));
  page.on('pageerror', ({ message }) => complaints.push(message));
  page.on('request', (request) => requested.push(request.url()));
  return page.goto(`http://${node.httpAddress}/`);
}

async function decode(id: string, keyspace = '') {
  await page.getByRole('textbox', { name: 'ID' }).fill(id);
  await page.getByLabel('Keyspace').fill(keyspace);
  await page.getByRole('button', { name: 'Decode' }).click();
  return (await page.locator('#decoded').innerText()).replaceAll('\n', ' ');
}

const rowsOf = (section: string) =>
  page
    .locator(`${section} tbody tr`)
    .evaluateAll((rows) => rows.map((row) => Array.from(row.children, (cell) => cell.textContent)));

test('the page loads nothing but itself, and breaks none of its own policy', async () => {
  await open();
  expect(await page.locator('.verdict').textContent()).toBe('all is well');
  expect({ complaints, requested }).toEqual({ complaints: [], requested: [page.url()] });
});

test('the page and the command show the same members and keyspaces', async () => {
  await open();
  const printed = (await nodes[0].cli('status')).split('\n').map((line) => line.split(/ {2,}/));
  const [members, keyspaces] = [await rowsOf('#members'), await rowsOf('#keyspaces')];
  expect([members.length, keyspaces.length]).toEqual([3, 3]);
  // A member's last two cells change from moment to moment.
  for (const row of members)
    expect(printed).toContainEqual([...row.slice(0, -2), expect.any(String), expect.any(String)]);
  for (const row of keyspaces) expect(printed).toContainEqual(row);
});

test("each member's colour covers its share of the drawn ring", async () => {
  await open();
  const names = await page.locator('.ring').evaluate((ring) => {
    const { x, y, width } = ring.getBoundingClientRect();
    return Array.from({ length: 400 }, (_, i) => {
      const [across, down] = [Math.cos, Math.sin].map((f) => width * (0.5 + 0.42 * f((i * Math.PI) / 200)));
      return document.elementFromPoint(x + across, y + down)?.textContent;
    });
  });
  for (const { name, share } of (await nodes[0].status()).members)
    expect(Math.abs(names.filter((hit) => hit === name).length / 400 - share)).toBeLessThan(0.02);
});

test('a pasted ID is decoded in the default keyspace, with no script', async () => {
  const [id] = await plainStub(nodes[0].address).next('default');
  await open(nodes[0], { javaScriptEnabled: false });
  const time = new Date(Date.UTC(2026, 0) + Number(id >> 22n)).toISOString();
  expect(await decode(` ${id} `)).toContain(
    `time ${time} worker ${(id >> 12n) & 1023n} sequence ${id & 4095n}`,
  );
});

test('a code is decoded in the keyspace that is named', async () => {
  await open();
  expect(await decode('INV-000000042', 'invoices')).toBe('kind code counter 42');
});

test('markup in the box stays text, in the field and in the refusal', async () => {
  const text = `"><b id='made'>x</b>`;
  await open();
  expect(await decode(text)).toContain(`<b id='made'>x</b>" is not an ID`);
  expect(await page.getByRole('textbox', { name: 'ID' }).inputValue()).toBe(text);
  expect(await page.locator('#made').count()).toBe(0);
});

test('the page follows the light or dark setting, and fits a phone', async () => {
  await open(nodes[0], { viewport: { width: 360, height: 700 } });
  const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
  expect(await red()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await red()).toBeLessThan(50);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test("a browser gets in with an admin's token as the password, and goes on refreshing with it", async () => {
  const node = await startGuardedNode();
  const response = await open(node, { httpCredentials: { username: 'anyone', password: TOKENS.operator } });
  expect(response?.status()).toBe(200);
  expect(await page.locator('main').innerText()).toMatch(/standalone server/);
  await node.cli('keyspace', 'create', 'later', '--kind', 'uuid', '--token', TOKENS.operator);
  await page.getByRole('cell', { name: 'later' }).waitFor();
});

test('trouble appears without a reload or a loss of what was typed, and so does the silence of the node', async () => {
  await open();
  await page.getByRole('textbox', { name: 'ID' }).fill('123');
  await nodes[0].create('tickets', { kind: 'sequence', max: '3' });
  await plainStub(nodes[0].address).next('tickets', 3);
  expect(await page.locator('#problems').innerText()).toBe('keyspace "tickets" has run out');
  expect(await page.getByRole('textbox', { name: 'ID' }).inputValue()).toBe('123');
  expect(await page.getByRole('alert').count()).toBe(0);
  await nodes[0].kill();
  expect(await page.getByRole('alert').innerText()).toMatch(/no longer answers/);
});
