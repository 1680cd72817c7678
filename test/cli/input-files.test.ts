import { readFileSync, writeFileSync } from 'node:fs';
import { fileWith } from '../kinds/helpers';
import { backUp, errorOf } from '../recovery/commands';
import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp, tempDirectory } from '../support/process';
import { plainStub } from '../support/stub';
import { eventually } from '../support/wait';

const TOKEN = 'a-token-0123456789';
const TOKENS = `tokens:\n  - {name: shop, token: ${TOKEN}}\n`;
const DEEP = '['.repeat(1_000) + ']'.repeat(1_000);
const TOO_DEEP = /nested more than 32 levels deep/;
const NOT_UTF_8 = /is not UTF-8 text.*UTF-16/;

const inUtf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');
const restoreError = (contents) =>
  errorOf('restore', fileWith(contents), '--data-dir', tempDirectory(), '--margin', '0');

let node: NodeProcess;
let backup: string;

beforeAll(async () => {
  node = await startNode();
  backup = readFileSync(await backUp(node), 'utf8');
});
afterAll(cleanUp);

test.each([
  ['is nested too deeply', DEEP, TOO_DEEP],
  ['is in UTF-16', inUtf16('- {name: a, kind: uuid}'), NOT_UTF_8],
  ['is in big-endian UTF-16 without a mark', inUtf16('[]').swap16().subarray(2), NOT_UTF_8],
])('an apply file that %s is refused for that', async (_, contents, cause) => {
  expect(await errorOf('keyspace', 'apply', fileWith(contents), '--server', node.address)).toMatch(cause);
});

test('a backup that is nested too deeply, or is in UTF-16, is refused for that', async () => {
  expect(await restoreError(backup.replace('"1ms"', DEEP))).toMatch(TOO_DEEP);
  expect(await restoreError('['.repeat(1_000_000) + ']'.repeat(1_000_000))).toMatch(TOO_DEEP);
  expect(await restoreError(inUtf16(backup))).toMatch(NOT_UTF_8);
});

test('a comment that is not in UTF-8 does no harm', async () => {
  const file = fileWith(Buffer.from('- {name: b, kind: uuid} # Büro', 'latin1'));
  expect(await node.cli('keyspace', 'apply', file)).toContain('created b');
});

test.each([
  ['is nested too deeply', DEEP, TOO_DEEP],
  ['is in UTF-16', inUtf16(TOKENS), NOT_UTF_8],
])('a tokens file that %s leaves a running node as it was, and stops a start', async (_, contents, cause) => {
  const file = fileWith(TOKENS);
  const guarded = await startNode({ args: ['--tokens', file] });
  writeFileSync(file, contents);
  await eventually(() => expect(guarded.log).toMatch(cause));
  const stub = plainStub(guarded.address, { headers: { authorization: `Bearer ${TOKEN}` } });
  expect(await stub.next('default')).toHaveLength(1);
  expect(await guarded.stop()).toBe(0);
  await expect(guarded.start()).rejects.toThrow(cause);
});
