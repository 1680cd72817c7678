import { IdmintAdmin } from '../../dist/client';
import { clientOf } from '../client/support';
import { errorOf } from '../recovery/commands';
import { CLI, type NodeProcess, QUICK_START, startNode } from '../support/nodes';
import { cleanUp, run } from '../support/process';
import { plainStub } from '../support/stub';

const SEQUENCE = { kind: 'sequence' };
const DAILY = { kind: 'code', template: '{time:yyyyMMdd}-{counter:4}' };
const BILLS = { kind: 'sequence', gapless: true };

let node: NodeProcess;
let admin: IdmintAdmin;
beforeAll(async () => {
  node = await startNode();
  admin = new IdmintAdmin({ servers: node.address });
});
afterAll(cleanUp);

const next = (keyspace: string, labels = {}) => plainStub(node.address).call('Next', { keyspace, ...labels });
const names = async () => (await admin.listKeyspaces()).map(({ spec }) => spec.name);

describe('delete', () => {
  test('frees the name of an unused keyspace for other settings, as often as needed', async () => {
    for (const spec of [
      { ...DAILY, start: '56' },
      { ...BILLS, scoped: true },
      { ...SEQUENCE, max: '999', scramble: true },
    ]) {
      await node.create('typo', spec);
      await admin.getKeyspace('typo');
      await admin.deleteKeyspace('typo');
    }
    expect([await names(), (await admin.status()).keyspaceCount]).toEqual([['default'], 1]);
    await expect(next('typo')).rejects.toThrow(/no keyspace "typo"/);
    await expect(admin.deleteKeyspace('typo')).rejects.toMatchObject({ reason: 'KEYSPACE_NOT_FOUND' });

    await node.create('typo', { ...SEQUENCE, start: '7' });
    await admin.advanceKeyspace('typo', 10);
    expect((await next('typo')).ids).toEqual(['11']);
  });

  test('lets a client go on that knew the old settings', async () => {
    const client = clientOf(node);
    await node.create('rows', SEQUENCE);
    await expect(client.nextNumber('rows')).rejects.toThrow(/may not be exact/);
    expect(await node.cli('keyspace', 'delete', 'rows')).toBe('deleted rows');
    await node.create('rows', { ...SEQUENCE, max: '2147483647' });
    expect(await client.nextNumber('rows')).toBe(1);
  });

  test.each([
    ['marks', SEQUENCE, () => ({})],
    ['table', BILLS, (idempotencyKey: string) => ({ idempotencyKey })],
  ])('leaves a keyspace of the same name able to pass its %s on', async (name, spec, labels) => {
    await node.create(name, spec);
    await admin.retireKeyspace(name);
    await admin.deleteKeyspace(name);
    const ids = [];
    for (const [i, heir] of [name, `${name}-2`, `${name}-3`].entries()) {
      await node.create(heir, { ...spec, continues: [undefined, name, `${name}-2`][i] });
      ids.push(...(await next(heir, labels(heir))).ids);
      await admin.retireKeyspace(heir);
    }
    expect(ids).toEqual(['1', '2', '3']);
  });

  const written = /has written to its counter/;
  const retireAndContinue = (spec: object) => async (name: string) => {
    await admin.retireKeyspace(name);
    await node.create(`${name}-heir`, { ...spec, continues: name });
    await expect(admin.deleteKeyspace(`${name}-heir`)).rejects.toThrow(/it continues keyspace/);
  };
  test.each([
    ['drawn', SEQUENCE, next, written],
    ['period', DAILY, next, written],
    ['receipt', BILLS, (name) => next(name, { idempotencyKey: 'a' }), written],
    ['advanced', SEQUENCE, (name) => admin.advanceKeyspace(name, 0), written],
    [
      'scope',
      { ...SEQUENCE, scoped: true },
      (name) => admin.advanceKeyspace(name, 5, { scope: 'a' }),
      written,
    ],
    ['continued', SEQUENCE, retireAndContinue(SEQUENCE), /"continued-heir" continues it/],
    ['taken-over', BILLS, retireAndContinue(BILLS), /"taken-over-heir" continues it/],
    ['snowflake', { kind: 'snowflake' }, () => {}, /has no counter/],
    [
      'serial',
      { kind: 'code', template: '{time:yyMMddHHmmss}{infix:2}{serial:4}' },
      () => {},
      /has no counter/,
    ],
  ])('refuses the keyspace "%s", which is not provably unused', async (name, spec, use, why) => {
    await node.create(name, spec);
    await use(name);
    await expect(admin.deleteKeyspace(name)).rejects.toMatchObject({
      reason: 'KEYSPACE_USED',
      message: expect.stringMatching(why),
    });
    expect(await names()).toContain(name);
  });

  test('and the keyspace that follows it outlast a restart', async () => {
    await node.create('gone', SEQUENCE);
    await admin.deleteKeyspace('gone');
    await node.stop();
    await node.start();
    expect(await names()).not.toContain('gone');
    expect((await next('typo')).ids).toEqual(['12']);
    expect(await errorOf('keyspace', 'delete', 'typo', '--server', node.address)).toMatch(
      /idmint keyspace retire typo/,
    );
  });
});

describe('retire', () => {
  /** `script` runs a command on a pseudo-terminal. Linux and macOS spell its arguments differently. */
  function onTerminal(input: string, ...args: string[]) {
    const command = [...CLI, 'keyspace', 'retire', ...args, '--server', node.address];
    const linux = ['-qec', command.map((word) => `'${word}'`).join(' '), '/dev/null'];
    return run(['script', ...(process.platform === 'linux' ? linux : ['-q', '/dev/null', ...command])], {
      input,
      env: QUICK_START,
    });
  }

  test.each([
    ['yes', 'y\n', [], true],
    ['no', 'n\n', [], false],
    ['enter', '\n', [], false],
    ['end-of-input', '\x04', [], false],
    ['flag', '', ['--yes'], true],
  ])('on a terminal asks first, unless it is told not to (%s)', async (name, input, flags, retired) => {
    await node.create(name, SEQUENCE);
    const { code, stdout } = await onTerminal(input, name, ...flags);
    expect([code, stdout.includes('Retire it? [y/N]'), (await admin.getKeyspace(name)).retired]).toEqual([
      retired ? 0 : 1,
      flags.length === 0,
      retired,
    ]);
  });

  test('in a script does not ask', async () => {
    await node.create('scripted', SEQUENCE);
    expect(await node.cli('keyspace', 'retire', 'scripted')).toMatch(/^retired scripted/);
  });
});
