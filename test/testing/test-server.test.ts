import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startTestServer } from '../../dist/testing';
import { applicationDirectory, clientOf, failureOf } from '../client/support';
import { cleanUp, onCleanUp, run, tempDirectory } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';

afterAll(cleanUp);

async function start(options?) {
  const server = await startTestServer(options);
  onCleanUp(server.close);
  return server;
}

const KEYSPACES = [
  { name: 'users', kind: 'sequence', start: 100 },
  { name: 'invoices', kind: 'code', template: 'INV-{counter:3}', gapless: true },
];

test('it serves its own client, other clients, plain stubs and HTTP', async () => {
  const server = await start({ keyspaces: KEYSPACES });
  expect(await server.client.next('users')).toBe(100n);
  expect(await clientOf(server).next('users')).toBe(101n);
  expect(await plainStub(server.address).next('users')).toEqual([102n]);
  const answer = await fetch(`${server.httpUrl}/v1/keyspaces/users/ids`, { method: 'POST' });
  expect(await answer.json()).toEqual({ ids: ['103'] });
  for (const _ of [1, 2])
    expect(await server.client.nextText('invoices', { idempotencyKey: 'a' })).toBe('INV-001');
  expect(await server.client.decode('default', await server.client.next())).toMatchObject({
    fallback: false,
  });
});

test('servers side by side share nothing, and one that is closed answers no more', async () => {
  const [one, other] = await Promise.all([start({ keyspaces: KEYSPACES }), start({ keyspaces: KEYSPACES })]);
  expect(await one.client.next('users')).toBe(100n);
  await Promise.all([one.close(), one.close()]);
  expect(await failureOf(one.client.next('users'))).toMatchObject({ reason: 'CLIENT_CLOSED' });
  expect(await refusalOf(plainStub(one.address).next('users'))).toMatchObject({ code: 'UNAVAILABLE' });
  expect(await other.client.next('users')).toBe(100n);
});

test('it reads an apply file, also one with a byte order mark and CRLF', async () => {
  const keyspaces = join(tempDirectory(), 'keyspaces.yaml');
  writeFileSync(keyspaces, '\ufeffkeyspaces:\r\n  - name: users\r\n    kind: sequence\r\n    start: 7\r\n');
  expect(await (await start({ keyspaces })).client.next('users')).toBe(7n);
});

test.each([
  [{ keyspace: [] }, /"keyspace" is not an option/],
  [{ keyspaces: { name: 'users' } }, /must be an array/],
  [{ keyspaces: 'no-such-file.yaml' }, /cannot read no-such-file.yaml/],
  [{ keyspaces: [{ name: 'users', kind: 'uuid', start: 5 }] }, /keyspace "users".*start/],
])('the options %j are refused', async (options, message) => {
  expect((await failureOf(start(options))).message).toMatch(message);
});

test('after close or a refused start, no timer, monitor or socket is left, not even an unreferenced one', async () => {
  const program = join(applicationDirectory(), 'program.mjs');
  writeFileSync(
    program,
    `import { createHook } from 'node:async_hooks';
    import { setImmediate as turn } from 'node:timers/promises';
    import { startTestServer } from 'idmint/testing';

    const open = new Map();
    createHook({
      init(id, type) {
        const { stack } = new Error(type);
        // Node keeps a timer of its own, for the date in HTTP headers.
        if (/^(Timeout|ELDHISTOGRAM|TCPWRAP|TCPSERVERWRAP)$/.test(type) && !stack.includes('utcDate')) open.set(id, stack);
      },
      destroy: (id) => open.delete(id),
    }).enable();
    const { client, admin, close } = await startTestServer({ keyspaces: ${JSON.stringify(KEYSPACES)} });
    await Promise.all([client.buffer(), client.next('users'), admin.status()]);
    await client.nextText('invoices', { idempotencyKey: 'a' });
    console.log(open.size > 0);
    await close();
    await startTestServer({ keyspaces: [{ name: 'a', kind: 'uuid', start: 5 }] }).catch(() => {});
    // Sockets take a few turns of the event loop to close.
    for (let turns = 0; open.size > 0 && turns < 1000; turns++) await turn();
    console.log([...open.values()]);`,
  );
  expect(await run([process.execPath, program])).toEqual({ code: 0, stdout: 'true\n[]\n', stderr: '' });
});
