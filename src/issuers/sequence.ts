import type { ClusterContext } from '../cluster/context';
import { DatabaseSupply } from '../cluster/database-supply';
import { Mark } from '../cluster/mark';
import { PATHS } from '../cluster/records';
import { MarkSupply, type Supply } from '../cluster/supply';
import { andThen } from '../core/async';
import { type Batch, batchOf, countOf, type Range } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import { IdmintError, quote } from '../core/errors';
import { countUpTo, type Definition, type SequenceSettings } from '../core/keyspace';
import { MAX_ID, parseNumericId } from '../core/limits';
import { Scrambler } from '../core/scramble';
import type { Issuer, Outlook, Placement, Traits } from './issuer';
import { countInto, renderRanges } from './render';
import { Segments } from './segments';

/** The indexes below `limit()` of a keyspace's counter, or of one period of it. */
export function counterSupply(
  cluster: ClusterContext,
  name: string,
  limit: () => bigint,
  period?: number,
): Supply {
  return markSupply(
    cluster,
    new Mark(cluster.env, cluster.guard, PATHS.counter(name, period), !period),
    limit,
  );
}

function markSupply({ guard, membership }: ClusterContext, mark: Mark, limit: () => bigint): MarkSupply {
  return new MarkSupply(mark, limit, { nodeId: guard.witness.nodeId, name: membership.self.name });
}

export class SequenceIssuer implements Issuer {
  readonly segments: Segments;
  private readonly start: bigint;
  private readonly step: bigint;
  private readonly scrambler?: Scrambler;
  private readonly database?: DatabaseSupply;
  private known?: { readonly settings: SequenceSettings; readonly traits: Traits; readonly size: bigint };

  constructor(
    private readonly cluster: ClusterContext,
    private readonly placement: Placement,
  ) {
    const { settings, size } = this.current();
    const { scrambleKey } = placement.definition;
    this.start = BigInt(settings.start);
    this.step = BigInt(settings.step);
    if (scrambleKey) this.scrambler = new Scrambler(scrambleKey, size);
    const mark = new Mark(cluster.env, cluster.guard, PATHS.counter(settings.name), true);
    const own = markSupply(cluster, mark, () => this.current().size);
    const definition = (): Definition<SequenceSettings> =>
      placement.definition as Definition<SequenceSettings>;
    if (settings.counter) this.database = new DatabaseSupply(cluster, definition, mark, own);
    this.segments = new Segments(cluster, {
      supply: this.database ?? own,
      placement,
      // A scrambled sequence needs the bare indexes.
      start: scrambleKey ? 0n : this.start,
      step: scrambleKey ? 1n : this.step,
      exhausted: (count, left) => this.exhausted(count, left),
    });
  }

  get traits(): Traits {
    return this.current().traits;
  }

  isReady(count: number): boolean {
    return this.segments.isReady(count);
  }

  take(count: number): Batch | Promise<Batch> {
    return andThen(this.segments.take(count), this.scrambler ? this.render : batchOf);
  }

  decode(text: string): DecodedId {
    const { start, step } = this;
    const { settings } = this.current();
    const id = parseNumericId(text);
    if (id < start || id > BigInt(settings.max) || (id - start) % step !== 0n) {
      throw new IdmintError(
        'INVALID_ID',
        `${id} is not in the sequence from ${start} to ${settings.max} in steps of ${step}`,
      );
    }
    const position = (id - start) / step;
    return { kind: 'sequence', index: `${this.scrambler?.unscramble(position, 0n) ?? position}` };
  }

  async outlook(): Promise<Outlook> {
    await this.database?.refresh();
    return { left: await this.segments.countUnreserved() };
  }

  private readonly render = (indexes: Range[]): Batch | Promise<Batch> =>
    renderRanges(this.cluster.env.clock, indexes, (ranges) => {
      const ids = new BigInt64Array(countOf(ranges));
      let at = 0;
      for (const { first, count } of ranges) {
        countInto(ids.subarray(at, at + count), first);
        at += count;
      }
      this.scrambler?.scramble(ids, 0n);
      for (let i = 0; i < ids.length; i++) ids[i] = this.start + (ids[i] as bigint) * this.step;
      return { shape: 'numbers', ids };
    });

  /** `max` can be raised while the issuer lives. */
  private current(): NonNullable<SequenceIssuer['known']> {
    const settings = this.placement.definition.settings as SequenceSettings;
    if (this.known?.settings !== settings) {
      const maxId = BigInt(settings.max);
      const traits = { maxId, ranged: !settings.scramble, timed: false, maxCount: Number.POSITIVE_INFINITY };
      this.known = { settings, traits, size: countUpTo(settings, maxId) };
    }
    return this.known;
  }

  private exhausted(count: number, left: bigint): IdmintError {
    const { name, max, scramble, counter } = this.current().settings;
    // How many are left would tell the volume, which scramble is there to hide.
    if (scramble) {
      return new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(name)} has too few IDs left for this call, up to its max (${max})`,
      );
    }
    const state = left === 0n ? 'has no IDs left' : `has ${left} IDs left, not ${count},`;
    if (counter && !this.placement.definition.detached) {
      return new IdmintError(
        'KEYSPACE_EXHAUSTED',
        `keyspace ${quote(name)} ${state} up to its max (${max}) or the most that the counter ${quote(counter)} can hold`,
      );
    }
    const cure = BigInt(max) === MAX_ID ? '' : `; raise it with: idmint keyspace update ${name} --max N`;
    return new IdmintError(
      'KEYSPACE_EXHAUSTED',
      `keyspace ${quote(name)} ${state} up to its max (${max})${cure}`,
    );
  }
}
