import { version } from '../../package.json';
import { idmint, idmintOk } from '../support/nodes';

const COMMANDS = ['serve', 'init', 'next', 'decode', 'keyspace', 'status', 'backup', 'restore'];

test('--help lists every command, with examples', async () => {
  const help = await idmintOk(['--help']);
  for (const command of COMMANDS) expect(help).toMatch(new RegExp(`^  ${command} .*[a-z]{4}`, 'm'));
  expect(help).toContain('idmint next -n 3');
});

test.each([
  ['serve', ['--listen', '127.0.0.1:7070', 'IDMINT_ZOOKEEPER', '--worker-ids']],
  ['next', ['[keyspace]', '--count', '--json', 'IDMINT_SERVER']],
  ['decode', ['--layout', 'discord']],
  ['keyspace', ['create', 'list', 'show']],
  ['keyspace create', ['--kind', '--start', '--template']],
])('%s --help names its flags', async (command, words) => {
  const help = await idmintOk([...command.split(' '), '--help']);
  expect(help).toContain(`Usage: idmint ${command}`);
  for (const word of words) expect(help).toContain(word);
});

test('no command at all gets the help, and a failing exit', async () => {
  expect(await idmint([])).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining('Usage: idmint') });
});

test("--version is the package's", async () => {
  expect(await idmintOk(['--version'])).toBe(version);
});
