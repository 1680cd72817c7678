import type { Environment } from '../base/environment';
import { IdmintError, isDamage, quote } from '../base/errors';
import { LOST_RACE, retryLostRaces } from '../base/race';
import { keyspaceNameOf, nameIn, PATHS } from '../store/paths';
import { encode, missingRecord, put, readRecord } from '../store/records';
import type { Operation, Store } from '../store/store';
import type { ClusterRecord } from './cluster-record';
import type { Permit } from './fence-state';
import type { JournalEntry } from './journal/entries';
import { type MarkRecord, markRecord, NEW_MARK } from './mark-record';
import type { WriteFence } from './write-fence';

/** 2^32 writes take far longer than this, so a remembered version cannot have wrapped round to the same number. */
const REMEMBER_MS = 60_000;
/** After a lost race a mark is read before each write, until so many reads in a row show no other writer. */
const QUIET_READS = 8;

export interface MarkState extends MarkRecord {
  /** Whether the value was last moved through this `Mark` object, even by a write whose reply was lost. */
  readonly ours: boolean;
}

/** If they are not given, the fields keep their values, but `window` is removed. */
export interface MarkChange
  extends Partial<Pick<MarkRecord, 'floor' | 'holders' | 'drawn' | 'window' | 'day' | 'sealed'>> {
  /** If this is absent, the value and the token stay. The process that last moved the mark can then still give back. */
  readonly value?: bigint;
  /** More operations for the same transaction. */
  readonly alongside?: readonly Operation[];
}

type MarkPlan = (state: MarkState, cluster: ClusterRecord) => MarkChange | undefined;

/** How a mark comes into being that is made when it is first used. */
export interface MarkBirth {
  /** What it counts as until then. */
  firstValue(): Promise<bigint>;
  /** More operations for the transaction that makes it. It rejects if the mark may not be made. */
  conditions(): Promise<Operation[]>;
}

const PLAIN_BIRTH: MarkBirth = { firstValue: async () => 0n, conditions: async () => [] };

export function sealedCounter(keyspace: string): IdmintError {
  return new IdmintError(
    'KEYSPACE_RETIRED',
    `keyspace ${quote(keyspaceNameOf(keyspace))} is retired, and another continues it`,
  );
}

export interface MarkMove {
  readonly before: MarkState;
  /** Absent if the plan declined. */
  readonly after?: MarkRecord;
}

export interface MarkParts {
  readonly env: Environment;
  readonly store: Store;
  readonly fence: WriteFence;
}

/** Opens the marks of one store, by stored name. Each call gives a new object, with a token of its own. */
export class Marks {
  constructor(private readonly parts: MarkParts) {}

  /** A keyspace's own mark is made together with the keyspace. A period's mark is made when it is first used. */
  ofCounter(keyspace: string): Mark {
    return new Mark(this.parts, PATHS.counter(keyspace), undefined);
  }

  ofPeriod(keyspace: string, period: number, birth: MarkBirth): Mark {
    return new Mark(this.parts, PATHS.counter(keyspace, period), birth);
  }

  ofWorker(pool: string, worker: number): Mark {
    return new Mark(this.parts, PATHS.worker(pool, worker), PLAIN_BIRTH);
  }
}

/**
 * A record that says: everything up to `value` is spoken for. All uniqueness depends on it.
 *
 * 1. It is written only on condition of the version that the plan saw.
 * 2. The span between `before` and `after` belongs to the caller only once the write is confirmed. If the outcome is
 *    unknown, `move` rejects. `ours` shows later whether such a write landed. It compares the token, because an equal
 *    value proves nothing.
 */
export class Mark {
  private readonly tokenPrefix: string;
  private writes = 0;
  /** The mark's value when another process had last moved it. */
  private othersValue = 0n;
  /** A conflict costs far more than a read, because the other writes of its transaction are sent again. */
  private readsDue = 0;
  /** The last record that this object wrote. It saves the read before the next write. */
  private remembered?: { record: MarkRecord; version?: number; permit: Permit; untilMs: number };

  /** @param birth absent for a mark that is made with its keyspace, because starting it again would repeat IDs */
  constructor(
    private readonly parts: MarkParts,
    readonly path: string,
    private readonly birth: MarkBirth | undefined,
  ) {
    this.tokenPrefix = `${parts.env.random.hex(8)}-`;
  }

  async read(): Promise<MarkState> {
    return this.stateOf((await this.fetch()).record);
  }

  /** `plan` may be called more than once, and declines by returning nothing. Make only one move at a time. */
  move(plan: MarkPlan): Promise<MarkMove> {
    const busy = `other nodes keep winning the race to write ${this.path}`;
    return retryLostRaces(this.parts.env, busy, () => this.tryMove(plan));
  }

  private async tryMove(plan: MarkPlan): Promise<MarkMove | typeof LOST_RACE> {
    const { env, fence } = this.parts;
    const { path } = this;
    const permit = fence.currentPermit() ?? (await fence.permit());
    const { remembered } = this;
    this.remembered = undefined;
    const recalled = remembered?.permit === permit && env.clock.monotonicMs() < remembered.untilMs;
    const { record, version } = recalled ? remembered : await this.fetchChecked(permit);
    const before = this.stateOf(record);
    if (!before.ours) this.othersValue = before.value;
    if (this.readsDue > 0) this.readsDue = before.ours ? this.readsDue - 1 : QUIET_READS;
    const change = plan(before, permit.record);
    // Only a write proves that a remembered record is still the latest.
    // So if the plan declines it, read and plan again.
    if (!change) return recalled ? LOST_RACE : { before };
    if (record.sealed && change.value !== undefined) throw sealedCounter(nameIn(this.path));
    const after: MarkRecord = {
      value: change.value ?? record.value,
      revision: record.revision + 1,
      token: change.value === undefined ? record.token : this.tokenPrefix + this.writes++,
      floor: change.floor ?? record.floor,
      holders: change.holders ?? record.holders,
      drawn: change.drawn ?? record.drawn,
      window: change.window,
      day: change.day ?? record.day,
      sealed: change.sealed ?? record.sealed,
      firstOpenPeriod: record.firstOpenPeriod,
      bases: record.bases,
    };
    const write = put(markRecord, path, after, version);
    const operations: Operation[] = [write];
    const entries = [this.entryOf(write.data, record.value, change.value)];
    if (change.alongside) operations.push(...change.alongside);
    for (const condition of version === undefined && this.birth ? await this.birth.conditions() : []) {
      operations.push(condition);
      if (condition.type === 'set')
        entries.push({ type: 'mark', path: condition.path, data: condition.data });
    }
    // A give-back may land without a reply. The journal would then take the lower mark for a lost write.
    if (after.value < record.value) {
      const data = encode(markRecord, path, { ...record, value: after.value });
      fence.journal?.append([this.entryOf(data, record.value, after.value)]);
    }
    const outcomes = await fence.commit(permit, operations, entries);
    if (!outcomes) {
      this.readsDue = QUIET_READS;
      return LOST_RACE;
    }
    const untilMs = env.clock.monotonicMs() + REMEMBER_MS;
    if (this.readsDue === 0)
      this.remembered = { record: after, version: outcomes[0]?.version, permit, untilMs };
    return { before, after };
  }

  /** Journals a mark that another process has written, before IDs are issued from what it has reserved for all. */
  relyOn(record: MarkRecord): void {
    const { path } = this;
    this.parts.fence.journal?.append([{ type: 'mark', path, data: encode(markRecord, path, record) }]);
  }

  private entryOf(data: string, from: bigint, to: bigint | undefined): JournalEntry {
    const { path } = this;
    if (to === undefined) return { type: 'mark', path, data };
    if (to > from) return { type: 'moved', path, data, from: `${from}` };
    return { type: 'moved', path, data, unused: to <= this.othersValue };
  }

  /** No other node can give back what this one has reserved. So a mark below that has been set back. */
  private async fetchChecked(permit: Permit): ReturnType<Mark['fetch']> {
    const { fence } = this.parts;
    const least = fence.journal?.state.leastOf(this.path);
    const found = await this.fetch();
    if (least && (found.record.revision < least.revision || found.record.value < least.value))
      fence.reportLoss(permit, `revision ${least.revision} of ${this.path} is gone`);
    return found;
  }

  private async fetch(): Promise<{ record: MarkRecord; version?: number }> {
    const { store, fence } = this.parts;
    const { generation } = fence.cluster.record;
    try {
      const stored = await readRecord(store, markRecord, this.path);
      if (stored) return stored;
      if (!this.birth) return missingRecord(this.path);
      return { record: { ...NEW_MARK, value: await this.birth.firstValue() } };
    } catch (error) {
      if (!isDamage(error)) throw error;
      await fence.refuseIfStoreIsLost();
      if (generation === fence.cluster.record.generation) throw error;
      return this.fetch();
    }
  }

  private stateOf({ value, revision, token, floor, holders, drawn, window, day }: MarkRecord): MarkState {
    // The fields are copied one by one, because a spread takes five times as long, and every strict call comes here.
    return {
      value,
      revision,
      token,
      floor,
      holders,
      drawn,
      window,
      day,
      ours: token.startsWith(this.tokenPrefix),
    };
  }
}
