import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { type Environment, sleep, systemClock, systemRandom } from '../base/environment';
import { about, IdmintError, messageOf } from '../base/errors';
import { plural } from '../base/wording';
import type { Backup } from '../recovery/backup';
import { addClientOptions, connectAdmin } from './connect';
import {
  addOptions,
  type ClientFlags,
  DATA_DIR_OPTION,
  dataDirOf,
  ZOOKEEPER_OPTIONS,
  type ZooKeeperFlags,
} from './options';
import { print } from './output';
import { int63, repeated } from './parsers';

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

export function addUpgradeCommand(program: Command): void {
  addClientOptions(
    program
      .command('upgrade')
      .description('let a cluster that idmint 0.1.0 made use the new features; upgrade all nodes first')
      .option('--forget <member>', 'a 0.1.0 node that is gone for good; may be repeated', repeated),
  ).action(async (flags: ClientFlags & { forget?: string[] }) => {
    const { changed } = await (await connectAdmin(flags)).call('Upgrade', { forget: flags.forget });
    await print(flags, { changed }, () =>
      changed
        ? 'upgraded the cluster; idmint 0.1.0 can no longer join it'
        : 'the cluster is upgraded already',
    );
  });
}

export function addRestoreCommand(program: Command): void {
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
        repeated,
      ),
    [...ZOOKEEPER_OPTIONS, DATA_DIR_OPTION],
  )
    .option('--json', 'print JSON')
    .action(restore);
}

function addMargin(text: string, earlier: RestoreFlags['margin'] = new Map()): RestoreFlags['margin'] {
  const at = text.indexOf('=');
  return new Map(earlier).set(at < 0 ? EVERY_KEYSPACE : text.slice(0, at), int63(text.slice(at + 1)));
}

async function readBackup(file: string): Promise<Backup> {
  const { openBackup } = await import('../recovery/backup-file.js');
  try {
    return await openBackup(file !== '-' && statSync(file).isFile() ? file : await spool(file));
  } catch (error) {
    if (error instanceof IdmintError)
      return about(file, () => {
        throw error;
      });
    throw new IdmintError('INVALID_REQUEST', `cannot read ${file}: ${messageOf(error).replace(/,.*/, '')}`);
  }
}

/** A backup is read twice, so a pipe is first copied to a file that only this user can read. */
async function spool(file: string): Promise<string> {
  const directory = mkdtempSync(join(tmpdir(), 'idmint-restore-'));
  process.once('exit', () => rmSync(directory, { recursive: true, force: true }));
  process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
  const copy = join(directory, 'backup');
  await pipeline(file === '-' ? process.stdin : createReadStream(file), createWriteStream(copy));
  return copy;
}

async function restore(file: string | undefined, flags: RestoreFlags, command: Command): Promise<void> {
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
  const saved = file === undefined ? undefined : await readBackup(file);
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
