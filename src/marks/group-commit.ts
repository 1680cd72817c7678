import { chunks } from '../base/async';
import type { Clock } from '../base/environment';
import { PATHS } from '../store/paths';
import {
  failedWith,
  OPERATION_BYTES,
  type Operation,
  type Outcome,
  type Store,
  StoreError,
} from '../store/store';
import type { Permit } from './fence-state';
import type { JournalEntry } from './journal/entries';

/** A ZooKeeper server keeps its last 500 transactions in memory, so large transactions would fill its heap. */
const MAX_GROUP_BYTES = 64 * 1024;
/**
 * More transactions in flight would make the groups smaller.
 * With only one, each write would first wait for the round trip of the group before it.
 */
const MAX_IN_FLIGHT = 2;
/** A group that fails for the second time is split into this many parts. */
const PARTS = 8;

/** One caller's operations, which succeed or fail together. */
interface Write {
  readonly permit: Permit;
  readonly operations: readonly Operation[];
  readonly entries: readonly JournalEntry[];
  resolve(outcomes: Outcome[] | undefined): void;
  reject(error: unknown): void;
}

export interface Permits {
  /** The permit with which writes may be sent now, if any. */
  current(): Permit | undefined;
  /** The store has refused the permit: the cluster's record is at another version, or the tally is gone. */
  refused(permit: Permit): void;
  /** Throws if the entries could not be written. */
  journal(entries: readonly JournalEntry[]): void;
}

/**
 * Sends all the writes that are waiting as one transaction, which is conditional on the cluster's record.
 *
 * 1. A write is sent only while its permit is the current one. So none is sent after this node has frozen.
 * 2. A write whose condition fails is dropped whole, and the others are sent again. It fails no other caller.
 * 3. Nothing is sent again after an unknown outcome.
 * 4. No caller hears of its write before the journal has it.
 */
export class GroupCommit {
  private readonly waiting: Write[] = [];
  private inFlight = 0;
  private flushSet = false;

  constructor(
    private readonly clock: Clock,
    private readonly store: Store,
    private readonly permits: Permits,
  ) {}

  /** Resolves with nothing if a condition failed, or the permit is out of date. Nothing was written then. */
  commit(
    permit: Permit,
    operations: readonly Operation[],
    entries: readonly JournalEntry[] = [],
  ): Promise<Outcome[] | undefined> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ permit, operations, entries, resolve, reject });
      this.flushSoon();
    });
  }

  private flushSoon(): void {
    if (this.flushSet) return;
    this.flushSet = true;
    this.clock.soon(() => {
      this.flushSet = false;
      while (this.waiting.length > 0 && this.inFlight < MAX_IN_FLIGHT) {
        this.inFlight++;
        void this.send(this.nextGroup(), false).then(() => {
          this.inFlight--;
          if (this.waiting.length > 0) this.flushSoon();
        });
      }
    });
  }

  /**
   * Takes the oldest writes.
   * It stops at the limit in bytes, or before a write that touches a record for the second time.
   */
  private nextGroup(): Write[] {
    const paths = new Set<string>();
    let bytes = 0;
    let size = 0;
    for (const { operations } of this.waiting) {
      let repeats = false;
      for (const operation of operations) {
        bytes += OPERATION_BYTES + operation.path.length + ('data' in operation ? operation.data.length : 0);
        repeats ||= paths.has(operation.path);
      }
      if (size > 0 && (repeats || bytes > MAX_GROUP_BYTES)) break;
      for (const { path } of operations) paths.add(path);
      size++;
    }
    return this.waiting.splice(0, size);
  }

  /**
   * Resolves at the store's first reply, and never rejects. Every write of the group is settled in the end.
   * @param again whether the group is being sent again, after one of its writes failed
   */
  private async send(candidates: readonly Write[], again: boolean): Promise<void> {
    const permit = this.permits.current();
    const group: Write[] = [];
    for (const write of candidates) {
      if (write.permit === permit) group.push(write);
      else write.resolve(undefined);
    }
    const [first] = group;
    if (!first) return;
    const { clusterId, version, tally } = first.permit;
    const operations: Operation[] = [{ type: 'check', path: PATHS.cluster(clusterId), version }];
    if (tally) operations.push(tally.operation());
    for (const write of group) for (const operation of write.operations) operations.push(operation);
    try {
      const outcomes = await this.store.commit(operations);
      if (tally) {
        tally.confirm(outcomes[1]?.version as number);
        const entries: JournalEntry[] = [{ type: 'position', ...tally.position }];
        for (const write of group) for (const entry of write.entries) entries.push(entry);
        this.permits.journal(entries);
      }
      let at = fenceLength(first.permit);
      for (const write of group) {
        write.resolve(outcomes.slice(at, at + write.operations.length));
        at += write.operations.length;
      }
    } catch (error) {
      const rest = this.dropFailed(group, error);
      // The store names only the first failure. Without splitting, many conflicts would cost a round trip each.
      const partSize = Math.ceil(rest.length / (again ? PARTS : 1));
      // These are not awaited, so that writes without conflicts do not queue behind them.
      if (partSize > 0) for (const part of chunks(rest, partSize)) void this.send(part, true);
    }
  }

  /** Settles the writes that the error is about, and returns those that may be sent again. */
  private dropFailed(group: readonly Write[], error: unknown): Write[] {
    const index = error instanceof StoreError ? error.index : undefined;
    const lostRace = failedWith(error, 'conflict', 'missing');
    const { permit } = group[0] as Write;
    const among = index === undefined ? undefined : index - fenceLength(permit);
    const culprit = among !== undefined && among >= 0 ? ownerOf(group, among) : undefined;
    if (among !== undefined && among < 0 && lostRace) this.permits.refused(permit);
    for (const write of culprit ? [culprit] : group) {
      if (lostRace) write.resolve(undefined);
      else write.reject(error);
    }
    return culprit ? group.filter((write) => write !== culprit) : [];
  }
}

/** How many operations come before those of the writes: the check of the cluster's record, and the tally. */
const fenceLength = ({ tally }: Permit): number => (tally ? 2 : 1);

/** The write that the operation at this index belongs to. */
function ownerOf(group: readonly Write[], index: number): Write | undefined {
  let end = 0;
  return group.find(({ operations }) => {
    end += operations.length;
    return index < end;
  });
}
