import { z } from 'zod';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { LOST_RACE, retryLostRaces } from '../base/race';
import { clusterRecord } from '../marks/cluster-record';
import type { WriteFence } from '../marks/write-fence';
import { PATHS } from '../store/paths';
import { put, putEmpty, readRecord } from '../store/records';
import { failedWith, type Store } from '../store/store';
import type { Membership } from './membership';

const olderMembersRecord = z.object({ names: z.array(z.string()) });

export interface UpgradeParts {
  readonly env: Environment;
  readonly store: Store;
  readonly fence: WriteFence;
  readonly membership: Membership;
  readonly standalone: boolean;
}

/**
 * Keeps records of format 2 out of a store that 0.1.0 nodes may still use, because one such record stops them.
 * The store remembers the names of those nodes, since a node that is restarting is not among the live members.
 */
export class Upgrade {
  readonly noting: BackgroundTask;

  constructor(private readonly parts: UpgradeParts) {
    this.noting = new BackgroundTask(parts.env, 'note which members are older', async () => {
      if (!parts.standalone && !this.done && !parts.fence.frozen) await this.noteOlderMembers();
      return Number.POSITIVE_INFINITY;
    });
    parts.membership.onChange(this.noting.kick);
  }

  /** Whether the cluster is upgraded, as far as this node has heard. */
  get done(): boolean {
    return this.parts.fence.cluster.record.upgraded === true;
  }

  /** A standalone server upgrades itself when it first needs a record of format 2. */
  get isAutomatic(): boolean {
    return this.parts.standalone;
  }

  /** Whether records of format 2 may be written. */
  async allows(): Promise<boolean> {
    if (!this.done) await (this.isAutomatic ? this.run() : this.catchUp());
    return this.done;
  }

  /** @param what the thing that idmint 0.1.0 does not know */
  async require(what: string): Promise<void> {
    if (await this.allows()) return;
    throw new IdmintError(
      'NOT_UPGRADED',
      `${what} needs a feature that idmint 0.1.0 lacks, and this cluster is still in that version's format; upgrade all nodes, and then run: idmint upgrade`,
    );
  }

  /**
   * Resolves with whether it changed anything.
   * @param forgotten the names of older members that are gone for good
   */
  run(forgotten: readonly string[] = []): Promise<boolean> {
    const { env, store, fence, membership } = this.parts;
    return retryLostRaces(env, "other changes to the cluster's record keep coming first", async () => {
      await this.catchUp();
      const { clusterId, record, version } = await fence.permit();
      if (record.upgraded) return false;
      await membership.refreshing.run();
      const stored = await readRecord(store, olderMembersRecord, PATHS.olderMembers);
      const older = this.olderNames(stored?.record.names.filter((name) => !forgotten.includes(name)));
      if (older.length > 0)
        throw stillOlder(
          older,
          membership.processes().map(({ name }) => name),
        );
      const upgraded = put(clusterRecord, PATHS.cluster(clusterId), { ...record, upgraded: true }, version);
      const outcomes = await store.commit([upgraded, putEmpty(PATHS.tables)]).catch(unlessConflict);
      return outcomes ? fence.identify().then(() => true) : LOST_RACE;
    });
  }

  private async catchUp(): Promise<void> {
    await this.parts.store.commit([{ type: 'check', path: PATHS.clusters }]);
    await this.parts.fence.identify();
  }

  private noteOlderMembers(): Promise<void> {
    const { env, store, fence } = this.parts;
    return retryLostRaces(env, 'other nodes keep noting the older members first', async () => {
      const stored = await readRecord(store, olderMembersRecord, PATHS.olderMembers);
      const names = this.olderNames(stored?.record.names);
      if (names.join() === (stored?.record.names.join() ?? '')) return undefined;
      const write = put(olderMembersRecord, PATHS.olderMembers, { names }, stored?.version);
      return (await fence.commit(await fence.permit(), [write])) ? undefined : LOST_RACE;
    });
  }

  /** The live members that run 0.1.0, and the remembered 0.1.0 members whose names no live member has now. */
  private olderNames(remembered: readonly string[] = []): string[] {
    const live = this.parts.membership.processes();
    const absent = remembered.filter((name) => !live.some((member) => member.name === name));
    return [...new Set([...absent, ...live.filter(({ reads }) => !reads).map(({ name }) => name)])].sort();
  }
}

function unlessConflict(error: unknown): undefined {
  if (!failedWith(error, 'conflict')) throw error;
}

function stillOlder(names: readonly string[], live: readonly string[]): IdmintError {
  const running = names.filter((name) => live.includes(name));
  return new IdmintError(
    'NOT_UPGRADED',
    running.length > 0
      ? `these members are running idmint 0.1.0: ${running.join(', ')}; upgrade them first`
      : `these members ran idmint 0.1.0 when they were last seen: ${names.join(', ')}; upgrade them first, or give --forget NAME for one that is gone for good`,
  );
}
