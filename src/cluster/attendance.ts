import { hash } from 'node:crypto';
import { z } from 'zod';
import { inBatches } from '../base/async';
import { BackgroundTask } from '../base/background-task';
import type { Environment } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { listText } from '../base/wording';
import type { WriteFence } from '../marks/write-fence';
import { PATHS } from '../store/paths';
import { decodeUnlessDamaged, put, putEmpty } from '../store/records';
import { failedWith, type Operation, type Store, type StoreError } from '../store/store';
import type { Membership } from './membership';
import type { Timekeeper } from './timekeeper';

/** A missing member is forgotten after this time. */
export const MISSING_FOR_MS = 24 * 3_600_000;
/** Nodes that crash under a new name each time must not fill the store. The newest are kept. */
export const MAX_MISSING = 100;
const POLL_MS = 10_000;
const RETRY_MS = 1_000;

const attendanceRecord = z.object({
  name: z.string(),
  address: z.string(),
  /** When another member first found that this one was gone. */
  missingSinceMs: z.number().optional(),
});

export type MissingMember = Required<z.infer<typeof attendanceRecord>>;

export interface AttendanceParts {
  readonly env: Environment;
  readonly store: Store;
  readonly fence: Pick<WriteFence, 'frozen' | 'cluster' | 'currentPermit' | 'refuseIfFrozen'>;
  readonly membership: Membership;
  readonly time: Pick<Timekeeper, 'safeMs'>;
}

/** A member's name may be one that a path cannot have, such as two dots. */
const pathOf = (name: string): string => `${PATHS.attendance}/${hash('sha256', name).slice(0, 32)}`;

/**
 * Remembers the members that vanished without a clean stop. It serves only the status: no ID depends on it.
 * Each member keeps a record that outlives its session, and removes it when it stops cleanly.
 */
export class Attendance {
  readonly checking: BackgroundTask;
  private found: MissingMember[] = [];

  constructor(private readonly parts: AttendanceParts) {
    this.checking = new BackgroundTask(parts.env, 'look for missing members', () => this.check());
    parts.membership.onChange(this.checking.kick);
    parts.store.watch(PATHS.attendance, this.checking.kick);
  }

  /** As of the last check, by name. */
  missing(): MissingMember[] {
    return this.found.filter(({ name }) => !this.isLive(name)).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async dismiss(name: string): Promise<void> {
    this.parts.fence.refuseIfFrozen();
    await this.checking.run();
    const names = this.missing().map((member) => member.name);
    if (!names.includes(name)) {
      const others =
        names.length > 0 ? `the missing ones are ${listText(names, 10)}` : 'no member is missing';
      const why = this.isLive(name) ? 'is still a member; stop it first' : `is not missing; ${others}`;
      throw new IdmintError('INVALID_REQUEST', `${quote(name)} ${why}`);
    }
    await this.write({ type: 'remove', path: pathOf(name) });
    await this.checking.run();
  }

  /** Call this before the member leaves the ring, so that no other member finds it missing in between. */
  async leave(): Promise<void> {
    const { fence, membership } = this.parts;
    await this.checking.stop();
    if (!fence.frozen) await this.write({ type: 'remove', path: pathOf(membership.self.name) });
  }

  private async check(): Promise<number> {
    const { store, fence, membership } = this.parts;
    const { members } = membership.ring;
    // Without a permit, the store may be empty, behind, or another cluster's.
    if (!fence.currentPermit() || members.length === 0) return RETRY_MS;
    if (members.some(membership.isSelf)) await this.signIn();
    // A 0.1.0 node would not remove a record of its name when it stops, so such a record is not kept.
    const present = new Set(members.filter(({ reads }) => reads).map(({ name }) => pathOf(name)));
    const paths = (await store.list(PATHS.attendance)).map((child) => `${PATHS.attendance}/${child}`);
    const absent = paths.filter((path) => !present.has(path));
    const found = (await inBatches(absent, (path) => this.examine(path)))
      .filter((member) => member !== undefined)
      .sort((a, b) => b.missingSinceMs - a.missingSinceMs);
    await inBatches(found.splice(MAX_MISSING), ({ name }) =>
      this.write({ type: 'remove', path: pathOf(name) }),
    );
    this.found = found;
    return POLL_MS;
  }

  private async signIn(): Promise<void> {
    const { store, membership } = this.parts;
    const { name, address } = membership.self;
    const entry = await store.read(pathOf(name));
    const signing = put(attendanceRecord, pathOf(name), { name, address }, entry?.version);
    if (entry?.data === signing.data) return;
    // The parent is made only now, because a recovery replaces an unused cluster by removing just what `init` made.
    if (!entry && !(await store.read(PATHS.attendance))) await this.write(putEmpty(PATHS.attendance));
    await this.write(signing);
  }

  /** Dates or removes the record of a member that is not present. Resolves with the member if it is missing. */
  private async examine(path: string): Promise<MissingMember | undefined> {
    const { store, membership, time } = this.parts;
    const entry = await store.read(path);
    if (!entry) return undefined;
    const record = decodeUnlessDamaged(attendanceRecord, path, entry.data);
    const { missingSinceMs = Math.floor(time.safeMs()) } = record ?? {};
    const isOlderNode = membership.ring.members.some(({ name, reads }) => name === record?.name && !reads);
    if (!record || isOlderNode || time.safeMs() - missingSinceMs >= MISSING_FOR_MS) {
      await this.write({ type: 'remove', path });
      return undefined;
    }
    const member = { ...record, missingSinceMs };
    if (record.missingSinceMs !== undefined) return member;
    // The record may be a newcomer's, of whom this node has not heard yet.
    await membership.refreshing.run();
    if (this.isLive(record.name)) return undefined;
    return (await this.write(put(attendanceRecord, path, member, entry.version)))
      ? member
      : this.examine(path);
  }

  private isLive(name: string): boolean {
    return this.parts.membership.ring.members.some((member) => member.name === name);
  }

  /** Resolves with false if another node came first. It never writes to a store that holds another cluster. */
  private async write(operation: Operation): Promise<boolean> {
    const { store, fence } = this.parts;
    try {
      await store.commit([{ type: 'check', path: PATHS.cluster(fence.cluster.clusterId) }, operation]);
      return true;
    } catch (error) {
      if (failedWith(error, 'conflict', 'missing') && (error as StoreError).index !== 0) return false;
      throw error;
    }
  }
}
