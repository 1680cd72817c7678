import { type Bases, baseOf } from '../../formats/bases';
import { type Definition, tableNameOf } from '../../formats/definition';
import type { Target } from '../counters/advance';
import { closedPeriod, type Dating } from '../counters/periods';
import { forEachRow, justAfter } from '../tables/rows';
import { Table } from '../tables/table';
import type { TableParts } from '../tables/table-parts';
import { COUNT_ROWS, countsKey, isOpen, type Position, positionIn, scopeOfCountsKey } from './counts';
import type { Numbered } from './entries';
import { Expiry, type ExpiryParts } from './expiry';
import {
  advanceStep,
  type CallLabels,
  checkRoomForScopes,
  Draw,
  type EntryClock,
  type Numbering,
  type Series,
} from './series';

export type ScopesParts = TableParts & ExpiryParts;

export interface ScopesPlacement {
  readonly definition: Definition;
  readonly owned: boolean;
}

export interface ScopePosition extends Position {
  readonly scope: string;
}

/** The counters of a scoped or gapless keyspace. One without scopes has a single counter, under the scope "". */
export class Scopes implements Series {
  readonly table: Table;
  readonly time: EntryClock;
  private readonly expiry: Expiry;

  constructor(
    parts: ScopesParts,
    private readonly placement: ScopesPlacement,
    readonly numbering: Numbering,
  ) {
    this.time = parts.time;
    this.table = new Table(parts, tableNameOf(this.definition));
    this.expiry = new Expiry(parts, this.table, this.definition.settings.name, () => placement.owned);
  }

  get definition(): Definition {
    return this.placement.definition;
  }

  take(count: number, shard: number, labels: CallLabels): Promise<Numbered> {
    return this.table.run(new Draw(this, count, shard, labels));
  }

  /** The result is exact, because it is read in a round, in order with the calls that issue IDs. */
  position(scope: string, dating: Dating): Promise<Position> {
    return this.table.run({
      keys: [countsKey(scope)],
      apply: ({ summary }, [row = '']) => {
        if (dating.period < summary.firstOpenPeriod)
          throw closedPeriod(this.definition.settings.name, dating);
        return positionOrBase(row, dating, summary.bases);
      },
    });
  }

  /** Resolves with how many of the scopes are new. It changes nothing if there is no room for all of those. */
  async advance(targets: readonly Target[], caller: string, dryRun: boolean): Promise<number> {
    const { table } = this;
    const { settings } = this.definition;
    const added = new Set<string>();
    let present = 0;
    await Promise.all(
      targets.map(({ scope = '', dating, used }) =>
        table.run({
          keys: [countsKey(scope)],
          apply({ summary }, [row]) {
            if (!isOpen(summary, dating)) throw closedPeriod(settings.name, dating);
            present = summary.scopes;
            // A round that loses a race runs again, and the scope may exist by then.
            if (row !== '') added.delete(scope);
            else if (used > baseOf(summary.bases, dating.period)) added.add(scope);
          },
        }),
      ),
    );
    if (added.size > 0) checkRoomForScopes(settings, present, added.size);
    if (!dryRun) await Promise.all(targets.map((target) => table.run(advanceStep(this, target, caller))));
    return added.size;
  }

  /** The scopes in order, with their positions in the current period, a page at a time. */
  async *list(after?: string): AsyncGenerator<ScopePosition[]> {
    const today = this.numbering.datingOf();
    const { bases } = await this.table.summary();
    const from = after === undefined ? COUNT_ROWS.from : justAfter(countsKey(after));
    for await (const rows of this.table.scan(from, COUNT_ROWS.to)) {
      const page: ScopePosition[] = [];
      forEachRow(rows, (key, row) =>
        page.push({ scope: scopeOfCountsKey(key), ...positionOrBase(row, today, bases) }),
      );
      yield page;
    }
  }

  /** For a keyspace without scopes. Unlike `position`, it does not compete with the owner's writes. */
  async positionUnscoped(): Promise<Position> {
    for await (const [only] of this.list()) if (only) return only;
    return positionOrBase('', this.numbering.datingOf(), (await this.table.summary()).bases);
  }

  /** Call this when the keyspace's settings or its owners have changed. */
  review(): void {
    this.expiry.sweeping.kick();
  }

  async close(): Promise<void> {
    await Promise.all([this.table.close(), this.expiry.sweeping.stop()]);
  }
}

function positionOrBase(row: string, { period, day }: Dating, bases: Bases): Position {
  return positionIn(row, period) ?? { period, day, used: baseOf(bases, period) };
}
