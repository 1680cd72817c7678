import type { Range } from '../../base/batch';
import { max } from '../../base/spans';
import type { Definition, Settings } from '../../formats/definition';
import { forEachRow, justAfter } from '../tables/rows';
import { Table } from '../tables/table';
import type { TableParts } from '../tables/table-parts';
import { baseOf, COUNT_ROWS, countIn, countsKey, scopeOfCountsKey } from './counts';
import { Expiry, type ExpiryParts } from './expiry';
import {
  advanceStep,
  type CallLabels,
  Draw,
  type EntryClock,
  type Numbering,
  type Series,
  tooManyScopes,
} from './series';

export type ScopesParts = TableParts & ExpiryParts;

export interface ScopesPlacement {
  readonly definition: Definition;
  readonly owned: boolean;
}

/** How many indexes a scope has used in one period. */
export interface Position {
  readonly period: number;
  readonly used: bigint;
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
    this.table = new Table(parts, this.settings.name);
    this.expiry = new Expiry(parts, this.table, () => placement.owned);
  }

  get settings(): Settings {
    return this.placement.definition.settings;
  }

  take(count: number, shard: number, labels: CallLabels): Promise<Range[]> {
    return this.table.run(new Draw(this, count, shard, labels));
  }

  /** Exact: it is read in a round, in order with the calls that draw. */
  position(scope: string): Promise<Position> {
    return this.table.run({
      keys: [countsKey(scope)],
      apply: ({ summary }, [row = '']) => {
        const period = this.numbering.currentPeriod();
        return { period, used: countIn(row, period) ?? baseOf(summary, period) };
      },
    });
  }

  /** Resolves with how many of the scopes are new. It changes nothing if there is no room for all of those. */
  async advance(
    targets: readonly Omit<ScopePosition, 'period'>[],
    caller: string,
    dryRun: boolean,
  ): Promise<number> {
    const { table, settings } = this;
    const added = new Set<string>();
    let present = 0;
    await Promise.all(
      targets.map(({ scope, used }) =>
        table.run({
          keys: [countsKey(scope)],
          apply({ summary }, [row]) {
            present = summary.scopes;
            if (row === '' && used > 0n) added.add(scope);
          },
        }),
      ),
    );
    if (added.size > 0 && present + added.size > (settings.maxScopes ?? 1))
      throw tooManyScopes(settings, added.size);
    if (!dryRun)
      await Promise.all(targets.map(({ scope, used }) => table.run(advanceStep(this, scope, used, caller))));
    return added.size;
  }

  /** The scopes in order, with their positions in the current period, a page at a time. */
  async *list(after?: string): AsyncGenerator<ScopePosition[]> {
    const period = this.numbering.currentPeriod();
    const base = baseOf(await this.table.summary(), period);
    const from = after === undefined ? COUNT_ROWS.from : justAfter(countsKey(after));
    for await (const rows of this.table.scan(from, COUNT_ROWS.to)) {
      const page: ScopePosition[] = [];
      forEachRow(rows, (key, row) =>
        page.push({ scope: scopeOfCountsKey(key), period, used: countIn(row, period) ?? base }),
      );
      yield page;
    }
  }

  /** For a keyspace without scopes. Unlike `position`, it does not compete with the owner's writes. */
  async leftUnscoped(): Promise<bigint> {
    const { size } = this.numbering;
    for await (const [only] of this.list()) if (only) return max(0n, size - only.used);
    return size;
  }

  /** Call this when the keyspace's settings or its owners have changed. */
  review(): void {
    this.expiry.sweeping.kick();
  }

  async close(): Promise<void> {
    await Promise.all([this.table.close(), this.expiry.sweeping.stop()]);
  }
}
