import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { systemClock } from '../../dist/base/environment';
import { eventually } from '../support/wait';
import { closeAfterTest, create, failure, newDirectory, openEmbedded, set } from './fixtures';

const IN_USE = /^data directory .* is in use .* pass another --data-dir$/;

/** Does not compress, so it can be found in the files. */
const dataOf = (index: number) =>
  createHash('shake256', { outputLength: 4500 }).update(`${index}`).digest('base64');

/** Its log spans several of LevelDB's 32 KiB blocks, and the last writes do not cover the earlier ones. */
async function usedDirectory() {
  const directory = newDirectory();
  const store = await openEmbedded(directory);
  await store.createRoot();
  for (let index = 0; index < 20; index++) await store.commit([create(`/${index}`, dataOf(index))]);
  await store.close();
  return directory;
}

function databaseFile(directory: string, pattern: RegExp) {
  const names = fs.readdirSync(join(directory, 'store')).filter((name) => pattern.test(name));
  expect(names).toHaveLength(1);
  return join(directory, 'store', names[0]);
}

const log = (directory: string) => databaseFile(directory, /\.log$/);
const seal = (directory: string) => join(directory, 'store.seal');
const erase = (path: string) => fs.rmSync(path, { recursive: true });
const shorten = (path: string, bytes: number) => fs.truncateSync(path, fs.statSync(path).size - bytes);

/** `where` is a fraction of the file's length, or text to find in it. */
function flip(path: string, where: number | string) {
  const bytes = fs.readFileSync(path);
  bytes[typeof where === 'string' ? bytes.indexOf(where) : Math.floor(bytes.length * where)] ^= 1;
  fs.writeFileSync(path, bytes);
}

/** Opening moves the log's contents into a table. */
async function table(directory: string) {
  await (await openEmbedded(directory)).close();
  return databaseFile(directory, /\.ldb$/);
}

function startWriter(directory: string, fileLimitBlocks = 'unlimited') {
  const command = [process.execPath, '--import', 'tsx', join(__dirname, 'embedded-writer.ts'), directory];
  const child = spawn('sh', ['-c', 'ulimit -f "$0"; exec "$@"', fileLimitBlocks, ...command]);
  const closed = once(child, 'close');
  let output = '';
  child.stdout.on('data', (chunk) => {
    output += chunk;
  });
  const lines = () => output.split('\n').slice(0, -1);
  const finished = () => closed.then(lines);
  const close = () => {
    child.kill('SIGKILL');
    return finished();
  };
  return closeAfterTest({ lines, finished, close });
}

describe('damage', () => {
  test.each<[string, (directory: string) => unknown]>([
    ['a log that lost its last byte', (directory) => shorten(log(directory), 1)],
    ['an emptied log', (directory) => fs.truncateSync(log(directory))],
    ['a flipped bit in the middle of the log', (directory) => flip(log(directory), 0.4)],
    ['a flipped bit in the last write', (directory) => flip(log(directory), 0.999)],
    ['a deleted log', (directory) => erase(log(directory))],
    ['a deleted CURRENT', (directory) => erase(databaseFile(directory, /^CURRENT$/))],
    ['a deleted manifest', (directory) => erase(databaseFile(directory, /^MANIFEST/))],
    ['a flipped bit in the manifest', (directory) => flip(databaseFile(directory, /^MANIFEST/), 0.5)],
    ['a deleted table', async (directory) => erase(await table(directory))],
    ['a truncated table', async (directory) => shorten(await table(directory), 100)],
    ['a flipped bit in a table', async (directory) => flip(await table(directory), dataOf(7))],
    ['a deleted database', (directory) => erase(join(directory, 'store'))],
    ['a deleted seal', (directory) => erase(seal(directory))],
    ['a deleted seal and log', (directory) => [seal(directory), log(directory)].map(erase)],
    ['an emptied seal', (directory) => fs.truncateSync(seal(directory))],
    ["a flipped bit in the seal's count", (directory) => flip(seal(directory), '0021 ')],
    [
      "a draft in a used seal's place",
      (directory) => fs.renameSync(seal(directory), `${seal(directory)}.new`),
    ],
    [
      "another directory's seal",
      async (directory) => fs.cpSync(seal(await usedDirectory()), seal(directory)),
    ],
  ])('%s is refused at every open', async (_, harm) => {
    const directory = await usedDirectory();
    await harm(directory);
    for (let attempt = 0; attempt < 3; attempt++) {
      await expect(openEmbedded(directory)).rejects.toMatchObject({
        reason: 'DAMAGED_STATE',
        message: expect.stringMatching(/^.*`idmint restore` into a new directory$/),
      });
    }
  });

  test('a seal left behind by a crash is none, and is brought up to date', async () => {
    const directory = await usedDirectory();
    const older = fs.readFileSync(seal(directory));
    const store = await openEmbedded(directory);
    await store.commit([set('/0', 'last', 0)]);
    await store.close();
    const newer = fs.readFileSync(seal(directory));
    fs.writeFileSync(seal(directory), older);
    expect(await (await openEmbedded(directory)).read('/0')).toMatchObject({ data: 'last' });
    expect(fs.readFileSync(seal(directory))).toEqual(newer);
  });

  test.each<[string, (directory: string) => unknown]>([
    ['before the database', () => {}],
    ["in LevelDB's setup", (directory) => fs.mkdirSync(join(directory, 'store'))],
    [
      'with an empty database',
      async (directory) => {
        const level = new ClassicLevel(join(directory, 'store'));
        await level.open();
        await level.close();
      },
    ],
    [
      'just before the seal',
      async (directory) => {
        await (await openEmbedded(directory)).close();
        fs.renameSync(seal(directory), `${seal(directory)}.new`);
      },
    ],
  ])('a first open that crashed %s is none', async (_, crash) => {
    const directory = newDirectory();
    fs.writeFileSync(`${seal(directory)}.new`, '');
    await crash(directory);
    await (await openEmbedded(directory)).createRoot();
    expect(fs.readdirSync(directory).sort()).toEqual(['store', 'store.seal']);
  });

  test('a directory deleted while in use fails the next commit', async () => {
    const directory = await usedDirectory();
    const store = await openEmbedded(directory);
    erase(directory);
    await expect(store.commit([set('/0', '', 0)])).rejects.toMatchObject(failure('unavailable', /deleted/));
    expect(store.session).toBe(0);
  });
});

test('a new directory is private, and unrelated files in an old one are left alone', async () => {
  const directory = newDirectory();
  await openEmbedded(join(directory, 'new/data'));
  expect(fs.statSync(join(directory, 'new/data')).mode & 0o777).toBe(0o700);
  fs.mkdirSync(join(directory, 'lost+found'));
  await openEmbedded(directory);
  expect(fs.readdirSync(directory).sort()).toEqual(['lost+found', 'new', 'store', 'store.seal']);
});

test("a file in the directory's place is refused by name", async () => {
  const path = join(newDirectory(), 'file');
  fs.writeFileSync(path, '');
  await expect(openEmbedded(path)).rejects.toThrow(`cannot open data directory ${path}`);
});

test('a newer format is refused before the database is touched', async () => {
  const directory = await usedDirectory();
  fs.writeFileSync(seal(directory), 'idmint 2 in a shape not yet known\n');
  const before = log(directory);
  await expect(openEmbedded(directory)).rejects.toMatchObject({ reason: 'NEWER_FORMAT' });
  expect(log(directory)).toBe(before);
});

test('a second open in this process is refused, by any path, and other processes stay locked out', async () => {
  const directory = newDirectory();
  const alias = join(newDirectory(), 'alias');
  fs.symlinkSync(directory, alias);
  await openEmbedded(directory);
  await expect(openEmbedded(directory)).rejects.toThrow(IN_USE);
  await expect(openEmbedded(alias)).rejects.toThrow(IN_USE);
  expect(await startWriter(directory).finished()).toEqual([expect.stringMatching(IN_USE)]);
});

test('a killed process gives up its lock and loses no confirmed write', async () => {
  const directory = newDirectory();
  const writer = startWriter(directory);
  await eventually(() => writer.lines().length > 20);
  await expect(openEmbedded(directory)).rejects.toThrow(IN_USE);
  const confirmed = Number((await writer.close()).at(-1));
  expect((await (await openEmbedded(directory)).read('/'))?.version).toBeGreaterThanOrEqual(confirmed);
});

test('a full disk ends the session, refuses later commits, and loses no confirmed write', async () => {
  const directory = newDirectory();
  const lines = await startWriter(directory, '1000').finished();
  expect(lines.slice(-3)).toEqual([
    'session 0',
    expect.stringMatching(/^cannot write to data directory .*File too large/),
    expect.stringMatching(/^unavailable: .*File too large/),
  ]);
  expect(await (await openEmbedded(directory)).read('/')).toMatchObject({ version: Number(lines.at(-4)) });
});

test("the store's clock is the wall clock", async () => {
  let wallMs = 1_000_000;
  const store = await openEmbedded(newDirectory(), { ...systemClock, wallMs: () => wallMs });
  await store.createRoot();
  wallMs = 5;
  expect(await store.commit([set('/', '', 0)])).toMatchObject([{ modifiedMs: 5 }]);
});
