import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { type Environment, sleep, systemClock, systemRandom } from '../base/environment';
import { about, IdmintError, messageOf } from '../base/errors';
import { plural } from '../base/wording';
import type { Backup } from '../recovery/backup';
import type { Store } from '../store/store';
import { addClientOptions, connectAdmin } from './connect';
import { type MarginFlags, marginOption, marginsOf } from './margin-option';
import {
  addOptions,
  type ClientFlags,
  DATA_DIR_OPTION,
  dataDirOf,
  ZOOKEEPER_OPTIONS,
  type ZooKeeperFlags,
} from './options';
import { print } from './output';
import { repeated } from './parsers';

interface StoreFlags extends ZooKeeperFlags {
  readonly dataDir?: string;
  readonly json?: boolean;
}

interface RestoreFlags extends StoreFlags {
  readonly margin: MarginFlags;
  readonly abandon?: readonly string[];
  readonly confirmOld?: boolean;
}

/** These commands log nothing. They only print their result. */
const ignore = (): void => undefined;
const env: Environment = {
  clock: systemClock,
  random: systemRandom,
  log: { debug: ignore, info: ignore, warn: ignore, error: ignore },
};

export function addInitCommand(program: Command): void {
  addOptions(
    program
      .command('init')
      .description(
        'set up a new cluster in ZooKeeper, or a standalone server in a data directory; run it only once',
      ),
    [...ZOOKEEPER_OPTIONS, DATA_DIR_OPTION],
  )
    .option('--json', 'print JSON')
    .action(async (flags: StoreFlags, command: Command) => {
      const { initCluster } = await import('../node/init-cluster.js');
      checkStoreFlags(flags, command);
      const store = await openStore(flags);
      const clusterId = await initCluster(env, store).finally(() => store.close());
      await print(flags, { clusterId }, () =>
        flags.zookeeper
          ? `made the cluster ${clusterId}; start each node with: idmint serve --zookeeper ${flags.zookeeper}`
          : `made the standalone server ${clusterId}; start it with: idmint serve --standalone --data-dir ${flags.dataDir}`,
      );
    });
}

function checkStoreFlags({ zookeeper, dataDir }: StoreFlags, command: Command): void {
  if (!zookeeper && dataDir === undefined) {
    throw new IdmintError(
      'INVALID_REQUEST',
      `${command.name()} needs --zookeeper, or the --data-dir of a standalone server (by default ${dataDirOf({})})`,
    );
  }
  // A node's environment sets both variables, and its data directory is not the store. So only the flag is refused.
  if (zookeeper && command.getOptionValueSource('dataDir') === 'cli') {
    throw new IdmintError(
      'INVALID_REQUEST',
      `${command.name()} takes --data-dir or --zookeeper, not both; remove one, and check whether IDMINT_ZOOKEEPER is set`,
    );
  }
}

async function openStore(flags: StoreFlags): Promise<Store> {
  const { openDataDirectory, openZooKeeper } = await import('./stores.js');
  const { zookeeper } = flags;
  return zookeeper
    ? openZooKeeper(env, { ...flags, zookeeper })
    : openDataDirectory(env, dataDirOf(flags), 'standalone');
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
        'load a backup, or repair a store that is an older copy, and skip a margin of IDs; stop all nodes first',
      )
      .argument('[file]', 'a backup, or "-" for standard input')
      .addOption(
        marginOption(
          'how many IDs to skip; give more than any one counter can have reserved since the copy was made',
        ).makeOptionMandatory(),
      )
      .option(
        '--confirm-old',
        "accept an old backup: this machine's clock is right, and the margin covers its age",
      )
      .option(
        '--abandon <keyspace>',
        'retire a keyspace whose definition is lost and is in no backup; may be repeated',
        repeated,
      ),
    [...ZOOKEEPER_OPTIONS, DATA_DIR_OPTION],
  )
    .option('--json', 'print JSON')
    .action(restore);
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
  checkStoreFlags(flags, command);
  const margins = marginsOf(flags.margin);
  const backup = file === undefined ? undefined : await readBackup(file);
  const store = await openStore(flags);
  const options = { backup, margins, abandoned: flags.abandon, confirmOld: flags.confirmOld };
  const { resumesInMs, ...restored } = await restore(env, store, options).finally(() => store.close());
  await print(
    flags,
    restored,
    ({ clusterId, keyspaces, countersMoved }) =>
      `restored ${clusterId} with ${plural(keyspaces, 'keyspace')}, and moved ${plural(countersMoved, 'counter')} on\n` +
      `waiting ${resumesInMs / 1000} s, until every timestamp that may have been issued is past`,
  );
  await sleep(env.clock, resumesInMs);
}
