import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser, BrowserContextOptions, Page } from 'playwright-core';
import { startGuardedNode, TOKENS } from '../../monitoring/guarded-node';
import { newAuthority } from '../../support/certificates';
import { CLI, formed, type NodeProcess, startCluster, startNode } from '../../support/nodes';
import { cleanUp, run, tempDirectory } from '../../support/process';
import { plainStub } from '../../support/stub';
import { eventually } from '../../support/wait';
import { launchBrowser } from './browser';

const PHONE = { viewport: { width: 360, height: 700 } };

let browser: Browser;
let nodes: NodeProcess[];
let page: Page;
let complaints: string[];
let requested: string[];

jest.setTimeout(120_000);
beforeAll(async () => {
  browser = await launchBrowser();
  const cluster = await startCluster({ size: 2, args: ['--session-timeout', '10'] });
  nodes = [
    ...cluster.nodes,
    await startNode({
      name: 'node-c',
      zookeeper: cluster.connectString,
      args: ['--weight', '2', '--session-timeout', '10'],
    }),
  ];
  await formed(nodes);
  await nodes[0].create('invoices', { kind: 'code', template: 'INV-{counter:9}{check}' });
  await nodes[0].create('orders', { kind: 'sequence' });
}, 120_000);
afterEach(() => page.close());
afterAll(cleanUp);

/** @param passwords typed in turn into the browser's password box, which is cancelled once they are used up */
async function open(node = nodes[0], options?: BrowserContextOptions, passwords?: string[]) {
  page = await browser.newPage({ locale: 'en-US', ...options });
  if (passwords) await answerPasswordBox(passwords);
  complaints = [];
  requested = [];
  page.on('console', (message) => complaints.push(message.text()));
  page.on('pageerror', ({ message }) => complaints.push(message));
  page.on('request', (request) => requested.push(request.url()));
  return page.goto(`http://${node.httpAddress}/`);
}

async function answerPasswordBox(passwords: string[]) {
  const session = await page.context().newCDPSession(page);
  const unlessClosed = (sent: Promise<unknown>) => sent.catch(() => undefined);
  session.on('Fetch.requestPaused', ({ requestId }) =>
    unlessClosed(session.send('Fetch.continueRequest', { requestId })),
  );
  session.on('Fetch.authRequired', ({ requestId }) => {
    const password = passwords.shift();
    const authChallengeResponse = password
      ? { response: 'ProvideCredentials' as const, username: 'anyone', password }
      : { response: 'CancelAuth' as const };
    unlessClosed(session.send('Fetch.continueWithAuth', { requestId, authChallengeResponse }));
  });
  await session.send('Fetch.enable', { handleAuthRequests: true });
}

const verdictBecomes = (text: string) => page.locator('.verdict:visible', { hasText: text }).waitFor();

async function decode(id: string, keyspace = '') {
  await page.getByRole('textbox', { name: 'ID' }).fill(id);
  await page.getByLabel('Keyspace (optional)').fill(keyspace);
  await Promise.all([page.waitForEvent('load'), page.getByRole('button', { name: 'Decode' }).click()]);
  return (await page.locator('#decoded').innerText()).replace(/\n+/g, ' ');
}

const rowsOf = (section: string) =>
  page
    .locator(`${section} tbody tr`)
    .evaluateAll((rows) => rows.map((row) => Array.from(row.children, (cell) => cell.textContent)));

test('the page loads nothing but itself, and breaks none of its own policy', async () => {
  await open();
  await verdictBecomes('all is well');
  await page.waitForResponse(`${page.url()}?`);
  const others = requested.filter((url) => !['', '?', 'healthz'].includes(url.replace(page.url(), '')));
  expect({ complaints, others }).toEqual({ complaints: [], others: [] });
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

test('a pasted ID is decoded, with no script', async () => {
  const [id] = await plainStub(nodes[0].address).next('default');
  await open(nodes[0], { javaScriptEnabled: false });
  const time = new Date(Date.UTC(2026, 0) + Number(id >> 22n)).toISOString();
  const text = await decode(` ${id} `);
  expect(text).toContain(
    `In keyspace default kind snowflake time ${time.slice(0, 10)} ${time.slice(11, 19)}`,
  );
  expect(text).toContain(` ago) worker ${(id >> 12n) & 1023n} sequence ${id & 4095n}`);
  expect(text).not.toContain('orders');
});

test('the keyspace of a code or a number is found and named, and a typo is called one', async () => {
  const stub = plainStub(nodes[0].address);
  const [code] = await stub.texts('invoices');
  await stub.next('orders', 50);
  await open();
  expect(await decode(code)).toBe('In keyspace invoices kind code counter 1');
  expect(await decode('42')).toBe('In keyspace orders kind sequence index 41');
  const mistyped = code.slice(0, -1) + ((Number(code.at(-1)) + 1) % 10);
  expect(await decode(mistyped)).toContain(`In invoices, "${mistyped}" is mistyped: its check digit`);
  expect(await decode('1000000', 'orders')).toMatch(/most likely not issued it.*index 999999/);
});

test('an ID is found whichever member issued it, and not in a scoped keyspace that has no scopes', async () => {
  await nodes[0].create('wide', { kind: 'sequence', start: '5000001', spread: 'all' });
  await nodes[0].create('unused', { kind: 'sequence', scoped: true });
  await open();
  for (const node of nodes) {
    const [id] = await plainStub(node.address).next('wide');
    expect(await decode(`${id}`)).toBe(`In keyspace wide kind sequence index ${id - 5_000_001n}`);
  }
});

test('a short code that was read out in lower case is found', async () => {
  const spec = { kind: 'code', template: 'B{counter:6}', alphabet: 'crockford', scramble: true };
  await nodes[0].create('bookings', spec);
  const [code] = await plainStub(nodes[0].address).texts('bookings');
  await open(nodes[0], PHONE);
  expect(await decode(code.toLowerCase())).toBe('In keyspace bookings kind code counter 1');
  const answer = page.locator('#decoded');
  await eventually(async () => expect((await answer.boundingBox())?.y).toBeLessThan(PHONE.viewport.height));
});

test("another layout's Snowflake ID gets no date until a keyspace has that layout", async () => {
  const timeMs = Date.now() - 3 * 86_400_000;
  const id = `${BigInt(timeMs - 1_288_834_974_657) << 22n}`;
  await open();
  expect(await decode(id)).toMatch(
    /is not an ID that any keyspace here has issued.*In default, its time would be 15 years in the future/,
  );
  await nodes[0].create('tweets', { kind: 'snowflake', layout: 'twitter', datacenter: 0 });
  const text = await decode(id);
  expect(text).toMatch(/^In keyspace tweets .*UTC \(3 days ago\)/);
  expect(text).not.toContain('default');
});

test('markup in the box stays text, in the field and in the refusal', async () => {
  const text = `"><b id='made'>x</b>`;
  await open();
  expect(await decode(text)).toContain(`<b id='made'>x</b>" is not an ID`);
  expect(await page.getByRole('textbox', { name: 'ID' }).inputValue()).toBe(text);
  expect(await page.locator('#made').count()).toBe(0);
});

test('the page follows the light or dark setting', async () => {
  await open();
  const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
  expect(await red()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await red()).toBeLessThan(50);
});

test('the commands for a first ID run as they are shown', async () => {
  await open(await startNode());
  const commands = (await page.locator('#first-id pre').allInnerTexts()).join('\n');
  const { code, stdout } = await run(['sh', '-ec', `idmint() { ${CLI.join(' ')} "$@"; }\n${commands}`]);
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/^\{"ids":\["\d{15,}"\]\}\n.*\{"ids":\["1"\]\}\n$/s),
  ]);
});

describe('with 300 keyspaces', () => {
  const LONG_NAME = 'n'.repeat(64);
  let node: NodeProcess;
  const namesShown = async () => (await rowsOf('#keyspaces')).map(([name]) => name);

  beforeAll(async () => {
    node = await startNode({ name: 'm'.repeat(128) });
    const specs = Array.from({ length: 297 }, (_, i) => ({ name: `tenant-${i}`, kind: 'sequence' }));
    await node.admin.call('ApplyKeyspaces', { specs });
    await node.create('bills', { kind: 'sequence', scoped: true, gapless: true, maxScopes: 10 });
    await node.create(LONG_NAME, { kind: 'sequence', max: '2147483647' });
    for (const scope of 'abc') await node.cli('next', 'bills', '--scope', scope, '--idempotency-key', 'k');
  });

  test('each is reached by turning the pages, with no script', async () => {
    await open(node, { javaScriptEnabled: false });
    const seen = await namesShown();
    for (const next = page.getByRole('link', { name: 'Next' }); await next.count(); ) {
      await Promise.all([page.waitForEvent('load'), next.click()]);
      seen.push(...(await namesShown()));
    }
    expect([seen.length, new Set(seen).size]).toEqual([300, 300]);
  });

  test('typing finds one by its name or its kind, and the search survives a reload', async () => {
    await open(node);
    const search = page.getByRole('searchbox');
    await search.pressSequentially('NANT-296');
    await eventually(async () => expect(await namesShown()).toEqual(['tenant-296']));
    await page.reload();
    expect([await search.inputValue(), await namesShown()]).toEqual(['NANT-296', ['tenant-296']]);
    await search.fill('gapless');
    await eventually(async () => expect(await namesShown()).toEqual(['bills']));
  });

  test("scopes, the ledger's room, the callers and large numbers are shown for people", async () => {
    await open(node);
    const rows = await rowsOf('#keyspaces');
    expect(rows[0]).toEqual(expect.arrayContaining(['bills', '3 of 10', '0% of 128 MiB']));
    expect(rows.find(([name]) => name === LONG_NAME)).toContain('2.15 billion');
    expect(await rowsOf('#callers')).toEqual([['local', expect.stringMatching(/\/s$/), '3']]);
  });

  test.each([360, 820, 1024, 1280])(
    'on a screen %i pixels wide, long names hide no figure',
    async (width) => {
      await open(node, { viewport: { width, height: 700 } });
      expect(await page.locator('td:visible').count()).toBeGreaterThan(100);
      const overflows = await page
        .locator('html, .scrolls')
        .evaluateAll((boxes) => boxes.map((box) => box.scrollWidth - box.clientWidth));
      expect(overflows).toEqual([0, 0, 0, 0]);
    },
  );

  test('on a phone a refresh does not scroll', async () => {
    await open(node, PHONE);
    const row = page.locator('#of-keyspace-tenant-11');
    await row.scrollIntoViewIfNeeded();
    const [place, updated] = [await row.boundingBox(), await page.locator('#updated').textContent()];
    await page.locator('#updated', { hasNotText: updated }).waitFor();
    // A rate above the row may take another line. The browser makes up for that, but only in whole pixels.
    expect(Math.abs((await row.boundingBox()).y - place.y)).toBeLessThanOrEqual(1);
  });
});

test('the commands for a first ID use TLS if the node does', async () => {
  const { certFile, keyFile } = newAuthority('authority').sign('idmint', 'DNS:idmint');
  const node = await startNode({ args: ['--tls-cert', certFile, '--tls-key', keyFile] });
  page = await browser.newPage({ ignoreHTTPSErrors: true });
  await page.goto(`https://${node.httpAddress}/`);
  expect(await page.locator('#first-id pre').last().innerText()).toMatch(/ --tls\ncurl .* https:/);
});

describe('with tokens', () => {
  const file = join(tempDirectory(), 'tokens.json');
  let node: NodeProcess;

  beforeAll(async () => {
    node = await startGuardedNode(file);
  });

  test("a browser gets in with an admin's token as the password, and goes on refreshing with it", async () => {
    const response = await open(node, { httpCredentials: { username: 'anyone', password: TOKENS.operator } });
    expect(response?.status()).toBe(200);
    expect(await page.locator('main').innerText()).toMatch(/standalone server/);
    await node.cli('keyspace', 'create', 'later', '--kind', 'uuid', '--token', TOKENS.operator);
    await page.getByRole('cell', { name: 'later' }).waitFor();
  });

  test.each([
    ['a wrong token', 'a-token-that-nobody-has', /token is not known/],
    ['a token that only issues', TOKENS.application, /"application" .*monitor or admin/i],
  ])('%s is explained, and another can be tried', async (_, token, explanation) => {
    const passwords = [token];
    await open(node, {}, passwords);
    expect(await page.locator('#refusal').innerText()).toMatch(explanation);
    passwords.push(TOKENS.monitor);
    await page.getByRole('link', { name: 'Try another token' }).click();
    await verdictBecomes('all is well');
    expect(page.url()).toBe(`http://${node.httpAddress}/`);
  });

  test('a rotated token is called that, and the new one can be given', async () => {
    const passwords = [TOKENS.monitor, 'the-next-token-of-a-monitor'];
    await open(node, {}, passwords);
    writeFileSync(file, readFileSync(file, 'utf8').replace(TOKENS.monitor, passwords[0]));
    await verdictBecomes('Out of date');
    expect(await page.getByRole('alert').innerText()).toMatch(/^This node no longer accepts your token/);
    await page.getByRole('link', { name: 'Try another token' }).click();
    await verdictBecomes('all is well');
  });
});

test('trouble appears while text is selected, and neither the selection nor what was typed is lost', async () => {
  await open();
  await page.getByRole('textbox', { name: 'ID' }).fill('123');
  await page.getByRole('cell', { name: nodes[1].address }).selectText();
  await nodes[0].create('tickets', { kind: 'sequence', max: '3' });
  await plainStub(nodes[0].address).next('tickets', 3);
  await page.locator('#problems', { hasText: 'keyspace "tickets" has run out; ' }).waitFor();
  expect(await page.evaluate(() => `${getSelection()}`)).toBe(nodes[1].address);
  expect(await page.getByRole('textbox', { name: 'ID' }).inputValue()).toBe('123');
  await nodes[0].cli('keyspace', 'update', 'tickets', '--max', '1000');
  await verdictBecomes('all is well');
});

test('a hung node takes "all is well" away before the figures are old, and brings it back', async () => {
  const node = await startNode();
  await open(node);
  node.pause();
  await verdictBecomes('Out of date');
  // At 20 seconds the page would say instead that no update has come.
  expect(await page.getByRole('alert').innerText()).toMatch(
    /^This node does not answer.* are from \d+:\d\d:\d\d/,
  );
  node.resume();
  await verdictBecomes('all is well');
});

test('a status that stops coming from a live node goes out of date too', async () => {
  await open();
  await page.route(
    (url) => url.pathname === '/',
    () => {},
  );
  await page.locator('[role=alert]', { hasText: 'No update has come' }).waitFor({ timeout: 60_000 });
  expect(await page.locator('.verdict:visible').textContent()).toBe('Out of date');
});

test('a killed member shows as missing', async () => {
  await open();
  await nodes[2].kill();
  await page.getByRole('cell', { name: 'missing' }).waitFor({ timeout: 60_000 });
  expect(await page.locator('#figures').innerText()).toContain('2 of 3');
});
