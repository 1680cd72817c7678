import { readFileSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import type { Command } from 'commander';
import { type Environment, sleep, systemClock, systemRandom } from '../base/environment';
import { about, IdmintError } from '../base/errors';
import { readText } from '../base/text-file';
import { plural } from '../base/wording';
import { addClientOptions, connectAdmin } from './connect';
import {
  addOptions,
  type ClientFlags,
  DATA_DIR_OPTION,
  dataDirOf,
  ZOOKEEPER_OPTIONS,
  type ZooKeeperFlags,
} from './options';
import { print, write } from './output';
import { int63 } from './parsers';

interface StoreFlags extends ZooKeeperFlags {
  readonly json?: boolean;
}

interface RestoreFlags extends StoreFlags {
  readonly dataDir?: string;
  /** The margins by keyspace. The margin for all other keyspaces is under `EVERY_KEYSPACE`. */
  readonly margin: ReadonlyMap<string, bigint>;
  readonly abandon?: readonly string[];
}

const EVERY_KEYSPACE = '';

/** These commands log nothing. They only print their result. */
const ignore = (): void => undefined;
const env: Environment = {
  clock: systemClock,
  random: systemRandom,
  log: { debug: ignore, info: ignore, warn: ignore, error: ignore },
};

export function addInitCommand(program: Command): void {
  addOptions(
    program.command('init').description('make a cluster in ZooKeeper, once, with the keyspace "default"'),
    ZOOKEEPER_OPTIONS,
  )
    .option('--json', 'print JSON')
    .action(async (flags: StoreFlags) => {
      const { initCluster } = await import('../node/init-cluster.js');
      const store = await (await import('./stores.js')).openZooKeeper(env, flags);
      const clusterId = await initCluster(env, store).finally(() => store.close());
      await print(
        flags,
        { clusterId },
        () =>
          `made the cluster ${clusterId}; start each node with: idmint serve --zookeeper ${flags.zookeeper}`,
      );
    });
}

export function addBackupCommands(program: Command): void {
  addClientOptions(
    program
      .command('backup')
      .description('save all keyspaces and marks; the file holds scramble keys')
      .argument('[file]', 'where to (default: standard output)'),
  ).action(backup);

  addOptions(
    program
      .command('restore')
      .description(
        'make a store that has lost writes or is damaged safe again, or bring a backup into it; stop all nodes first',
      )
      .argument('[file]', 'a backup, or "-" for standard input')
      .requiredOption(
        '--margin <[keyspace=]count>',
        'more IDs than any one sequence or counter can have reserved since the copy was made; repeat it as KEYSPACE=COUNT for those that need their own',
        addMargin,
      )
      .option(
        '--abandon <keyspace>',
        'retire a keyspace whose definition is damaged and is in no backup; may be repeated',
        (name: string, earlier: string[] = []) => [...earlier, name],
      ),
    [...ZOOKEEPER_OPTIONS, DATA_DIR_OPTION],
  )
    .option('--json', 'print JSON')
    .action(restore);
}

async function backup(file: string | undefined, flags: ClientFlags): Promise<void> {
  const bytes = Buffer.concat(
    (await (await connectAdmin(flags)).collect('Backup')).map(({ chunk }) => chunk),
  );
  const { warnings = [] } = JSON.parse(bytes.toString()) as { warnings?: string[] };
  const warn = (text: string): boolean => process.stderr.write(`warning: ${text}\n`);
  warnings.forEach(warn);
  if (file === undefined || file === '-') return write(bytes.toString());
  if (warnings.length > 0 && (await isCompleteBackup(file))) {
    // The earlier backup may hold the last copy of a record that is now damaged.
    const kept = `${file}.complete`;
    about(kept, () => replaceFile(kept, readFileSync(file)));
    warn(`the backup before this one is kept as ${kept}`);
  }
  about(file, () => replaceFile(file, bytes));
  return print(flags, { file, warnings }, () => `wrote ${file}`);
}

async function isCompleteBackup(file: string): Promise<boolean> {
  const { parseBackup } = await import('../recovery/backup.js');
  try {
    return statSync(file).isFile() && !parseBackup(await readText(file)).warnings;
  } catch {
    return false;
  }
}

/** Writes a temporary file and renames it, so that a failure cannot damage the earlier backup. */
function replaceFile(file: string, bytes: Buffer): void {
  const existing = statSync(file, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) throw new Error('it is not a regular file; "-" means standard output');
  const target = existing ? realpathSync(file) : file;
  const partial = `${target}.${process.pid}.partial`;
  try {
    writeFileSync(partial, bytes, { mode: 0o600, flag: 'wx', flush: true });
    renameSync(partial, target);
  } finally {
    rmSync(partial, { force: true });
  }
}

function addMargin(text: string, earlier: RestoreFlags['margin'] = new Map()): RestoreFlags['margin'] {
  const at = text.indexOf('=');
  return new Map(earlier).set(at < 0 ? EVERY_KEYSPACE : text.slice(0, at), int63(text.slice(at + 1)));
}

async function restore(file: string | undefined, flags: RestoreFlags, command: Command): Promise<void> {
  const { parseBackup } = await import('../recovery/backup.js');
  const { restore } = await import('../recovery/restore.js');
  const { openDataDirectory, openZooKeeper } = await import('./stores.js');
  if (!flags.zookeeper && flags.dataDir === undefined) {
    throw new IdmintError(
      'INVALID_REQUEST',
      `restore needs --zookeeper, or the --data-dir of a standalone server (by default ${dataDirOf({})})`,
    );
  }
  // A node's environment sets both variables, and its data directory is not the store. So only the flag is refused.
  if (flags.zookeeper && command.getOptionValueSource('dataDir') === 'cli') {
    throw new IdmintError(
      'INVALID_REQUEST',
      'restore takes --data-dir, or else --zookeeper or IDMINT_ZOOKEEPER, not both',
    );
  }
  const margin = flags.margin.get(EVERY_KEYSPACE);
  if (margin === undefined)
    throw new IdmintError('INVALID_REQUEST', 'restore needs a --margin COUNT for the keyspaces not named');
  const own = new Map([...flags.margin].filter(([name]) => name !== EVERY_KEYSPACE));
  const saved =
    file === undefined
      ? undefined
      : await readText(file, { stdin: true }).then((text) => about(file, () => parseBackup(text)));
  const store = await (flags.zookeeper
    ? openZooKeeper(env, flags)
    : openDataDirectory(env, dataDirOf(flags), 'standalone'));
  const { resumesInMs, ...restored } = await restore(env, store, saved, margin, own, flags.abandon).finally(
    () => store.close(),
  );
  await print(
    flags,
    restored,
    ({ clusterId, keyspaces, countersMoved }) =>
      `restored ${clusterId} with ${plural(keyspaces, 'keyspace')}, and moved ${plural(countersMoved, 'counter')} on\n` +
      `waiting ${resumesInMs / 1000} s, until every timestamp that may have been issued is past`,
  );
  await sleep(env.clock, resumesInMs);
}
