import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { IdmintClient } from '../../../dist/client';
import type { NodeProcess } from '../../support/nodes';
import { onCleanUp, ROOT, run } from '../../support/process';

/** Each release as setup.sh has built it. */
export const RELEASES = readFileSync(join(__dirname, 'releases.txt'), 'utf8')
  .trim()
  .split('\n')
  .map((line) => {
    const [version] = line.split(' ');
    const directory = join(ROOT, '.cache/released', version);
    const command = [process.execPath, join(directory, 'dist/cli/main.js')];
    return {
      version,
      command,
      /** Runs its command line, which must succeed. */
      async cli(...args: string[]) {
        const { code, stdout, stderr } = await run([...command, ...args]);
        if (code !== 0)
          throw new Error(`idmint ${version} ${args.join(' ')} exited with ${code}: ${stderr}${stdout}`);
        return stdout.trim();
      },
      clientOf(nodes: NodeProcess[]): IdmintClient {
        const client = new (require(directory).IdmintClient)({
          servers: nodes.map(({ address }) => address),
        });
        onCleanUp(() => client.close());
        return client;
      },
    };
  });

export type Release = (typeof RELEASES)[number];

export const FIRST_RELEASE = RELEASES.find(({ version }) => version === '0.1.0') as Release;

export async function restartAs(node: NodeProcess, command: string[]) {
  await node.stop();
  node.options.command = command;
  return node.start();
}

/** A keyspace of each kind and of each way to count. */
export const KEYSPACES = {
  default: undefined,
  small: '--kind snowflake --layout js-safe',
  plain: '--kind sequence --start 1000 --step 2 --max 2147483647',
  strict: '--kind sequence --strict',
  scrambled: '--kind sequence --scramble --start 10000000 --max 99999999',
  yearly: '--kind code --template INV-{time:yyyy}-{counter:8}{check} --zone Europe/Berlin',
  serial: '--kind code --template {time:yyMMddHHmmss}{infix:2}{serial:5} --scramble',
  uuids: '--kind uuid',
};
export const NAMES = Object.keys(KEYSPACES);

export async function createKeyspaces(cli: (...args: string[]) => Promise<string>, { address }: NodeProcess) {
  for (const [name, flags] of Object.entries(KEYSPACES))
    if (flags) await cli('keyspace', 'create', name, ...flags.split(' '), '--server', address);
}
