import { backoffMs, type Environment, sleep } from '../core/environment';
import { IdmintError } from '../core/errors';
import type { Operation } from '../store/store';
import type { Guard, Permit } from './guard';
import { type ClusterRecord, type MarkRecord, markRecord, missingRecord, put, readRecord } from './records';

export const NEW_MARK: MarkRecord = { value: 0n, revision: 0, token: '' };

const MAX_ATTEMPTS = 30;
/** Far less than 2^32 writes take, so a remembered version cannot have come round again. */
const REMEMBER_MS = 60_000;

export interface MarkState extends MarkRecord {
  /** Whether the value was last moved through this `Mark` object, even by a write whose reply was lost. */
  readonly ours: boolean;
}

/** `floor`, `holders` and `drawn` stay unless given; `window` goes unless given. */
export interface MarkChange extends Partial<Pick<MarkRecord, 'floor' | 'holders' | 'drawn' | 'window'>> {
  /** Absent: the write is only a note, and leaves the last mover's right to give back alone. */
  readonly value?: bigint;
  /** Done in the same transaction. */
  readonly alongside?: readonly Operation[];
}

export interface MarkMove {
  readonly before: MarkState;
  /** Absent if the plan declined. */
  readonly after?: MarkRecord;
}

/**
 * A record that says: everything up to `value` is spoken for. All uniqueness rests on it.
 *
 * 1. It is written only on condition of the version that the plan saw.
 * 2. What lies between `before` and `after` is the caller's only once the write is confirmed.
 *    If the outcome is unknown, `move` rejects. Whether such a write landed shows later in `ours`,
 *    which goes by the token: an equal value proves nothing.
 */
export class Mark {
  private readonly holder: string;
  private writes = 0;
  /** Saves the read before a write. */
  private remembered?: { record: MarkRecord; version?: number; permit: Permit; untilMs: number };

  /** @param mustExist for a mark made with its keyspace: to start it afresh would repeat IDs */
  constructor(
    private readonly env: Environment,
    private readonly guard: Guard,
    readonly path: string,
    private readonly mustExist = false,
  ) {
    this.holder = `${env.random.hex(8)}-`;
  }

  async read(): Promise<MarkState> {
    return this.stateOf((await this.fetch()).record);
  }

  /** `plan` may be called more than once, and declines by returning nothing. One move at a time. */
  async move(plan: (state: MarkState, cluster: ClusterRecord) => MarkChange | undefined): Promise<MarkMove> {
    const { clock, random } = this.env;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const permit = await this.guard.permit();
      const { remembered } = this;
      this.remembered = undefined;
      const recalled = remembered?.permit === permit && clock.monotonicMs() < remembered.untilMs;
      const { record, version } = recalled ? remembered : await this.fetch();
      const before = this.stateOf(record);
      const change = plan(before, permit.record);
      if (!change) {
        if (recalled) continue;
        return { before };
      }
      const after: MarkRecord = {
        value: change.value ?? record.value,
        revision: record.revision + 1,
        token: change.value === undefined ? record.token : this.holder + this.writes++,
        floor: change.floor ?? record.floor,
        holders: change.holders ?? record.holders,
        drawn: change.drawn ?? record.drawn,
        window: change.window,
      };
      const outcomes = await this.guard.commit(permit, [
        put(this.path, after, version),
        ...(change.alongside ?? []),
      ]);
      if (outcomes) {
        this.guard.witness.wrote(this.path, after, change.value);
        this.remembered = {
          record: after,
          version: outcomes[0]?.version,
          permit,
          untilMs: clock.monotonicMs() + REMEMBER_MS,
        };
        return { before, after };
      }
      if (attempt > 1) await sleep(clock, backoffMs(random, attempt - 2, 2, 50));
    }
    throw new IdmintError('BUSY', `other nodes keep winning the race to write ${this.path}`);
  }

  private async fetch(): Promise<{ record: MarkRecord; version?: number }> {
    const stored = await readRecord(this.guard.store, markRecord, this.path);
    if (stored || !this.mustExist) return stored ?? { record: NEW_MARK };
    // The whole store may be gone, which has a better message.
    await this.guard.identify().catch(() => this.guard.refuseIfFrozen());
    return missingRecord(this.path);
  }

  private stateOf(record: MarkRecord): MarkState {
    return { ...record, ours: record.token.startsWith(this.holder) };
  }
}
