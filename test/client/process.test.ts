import { writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { type NodeProcess, newNode, startNode } from '../support/nodes';
import { cleanUp, ROOT, run } from '../support/process';
import { applicationDirectory, droppingAddress, proxyTo } from './support';

let node: NodeProcess;
let directory: string;
let programs = 0;

beforeAll(async () => {
  node = await startNode();
  directory = applicationDirectory();
});
afterAll(cleanUp);

/** Resolves with the output of a program that must end by itself, without a warning. */
async function outputOf(source: string, extension: string) {
  const file = join(directory, `${++programs}.${extension}`);
  writeFileSync(file, source);
  const { stdout, ...rest } = await run([process.execPath, file], { timeoutMs: 45_000 });
  expect(rest).toEqual({ code: 0, stderr: '' });
  return stdout.trim();
}

const withClient = (options: object, body: string) =>
  outputOf(
    `import { IdmintClient, IdmintError } from 'idmint';
     const client = new IdmintClient(${JSON.stringify(options)});
     ${body}`,
    'mjs',
  );

test.concurrent('an ES module imports it, and ends without close', async () => {
  const body = `const failure = await client.next('nowhere').catch((error) => error);
    console.log(typeof (await client.next()), failure instanceof IdmintError);`;
  expect(await withClient({ servers: node.address }, body)).toBe('bigint true');
});

test.concurrent('CommonJS requires it, and gets no code of the server or the stores with it', async () => {
  const source = `const { IdmintClient } = require('idmint');
    new IdmintClient({ servers: '${node.address}' }).next().then(() => console.log(Object.keys(require.cache).join('\\n')));`;
  const files = (await outputOf(source, 'cjs')).split('\n').map((file) => relative(ROOT, file));
  const folders = files.filter((file) => file.startsWith('dist/')).map((file) => file.split('/')[1]);
  expect(new Set(folders)).toEqual(new Set(['client', 'protocol', 'formats', 'base']));
  expect(files.filter((file) => /zookeeper|level|pino|prom-client|commander|zod|yaml/.test(file))).toEqual(
    [],
  );
});

test.concurrent('many calls may share one signal', async () => {
  const body = `const { signal } = new AbortController();
    const calls = Array.from({ length: 50 }, () => client.next('default', { signal }).then((id) => client.decode('default', id, { signal })));
    console.log((await Promise.all(calls)).length);`;
  expect(await withClient({ servers: node.address }, body)).toBe('50');
});

test.concurrent('buffers that renew themselves at different times let the process end', async () => {
  const body = `for (let i = 0; i < 20; i++) {
      (await client.buffer('default', { maxAgeMs: 1000 })).take();
      await new Promise((resolve) => setTimeout(resolve, 25));
    }
    console.log('done');`;
  expect(await withClient({ servers: node.address }, body)).toBe('done');
});

test.concurrent.each(['SIGKILL', 'SIGSTOP'])(
  'a buffer whose server got %s lets the process end',
  async (signal) => {
    const doomed = await startNode();
    const body = `const buffer = await client.buffer();
    process.kill(${doomed.pid}, '${signal}');
    while (buffer.available > 0) buffer.take();
    console.log('done');`;
    expect(await withClient({ servers: doomed.address, timeoutMs: 600_000 }, body)).toBe('done');
  },
);

test.concurrent('an advertised address that drops packets costs no error, and lets the process end', async () => {
  const hidden = await startNode({ args: ['--advertise', (await droppingAddress()).address] });
  const body = `for (let i = 0; i < 50; i++) await client.next();
    console.log('done');`;
  expect(await withClient({ servers: hidden.address }, body)).toBe('done');
});

test.concurrent('a TLS handshake that gets no answer lets the process end', async () => {
  const proxy = await proxyTo(node.port);
  proxy.hold();
  const body = 'client.next().catch(({ code }) => console.log(code));';
  expect(
    await withClient({ servers: proxy.address, tls: { serverName: 'localhost' }, timeoutMs: 200 }, body),
  ).toBe('DEADLINE_EXCEEDED');
});

test.concurrent.each(['next()', 'decode("default", 1)'])(
  '%s keeps the process alive while it retries',
  async (call) => {
    const { address } = await newNode();
    const body = `client.${call}.catch(({ code }) => console.log(code));`;
    expect(await withClient({ servers: address, timeoutMs: 1_000 }, body)).toBe('DEADLINE_EXCEEDED');
  },
);

test.concurrent('aborted calls stop retrying, and let the process end', async () => {
  const { address } = await newNode();
  const body = `const signal = AbortSignal.timeout(100);
    for (const call of [client.next('default', { signal }), client.decode('default', 1, { signal })])
      call.catch(({ code }) => console.log(code));`;
  expect(await withClient({ servers: address, timeoutMs: 600_000 }, body)).toBe('CANCELLED\nCANCELLED');
});
