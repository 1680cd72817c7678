import { inBatches, within } from '../base/async';
import { messageOf } from '../base/errors';
import { END_OF_TIME_MS, MIB } from '../base/limits';
import type { Definition } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import type { Outlook } from '../kinds/issuer';
import { kindOf } from '../kinds/table';
import type { IdNode } from '../node/id-node';
import type { Usage__Output } from '../protocol/generated/idmint/v1/Usage';
import type { Report } from './report';

export const LISTED_KEYSPACES = 100;
/** A silent store must not delay the status that would report it. */
const READ_TIMEOUT_MS = 2_000;

/** One report for each member; nothing for a member that did not answer. */
export type Reports = readonly (Report | undefined)[];

interface Traffic {
  readonly rate: number;
  /** How many IDs the members have reserved and not yet issued. */
  readonly reserved: bigint;
}
const NO_TRAFFIC: Traffic = { rate: 0, reserved: 0n };

export interface Forecast {
  readonly definition: Definition;
  readonly rate: number;
  /** The IDs that are not issued yet, whether reserved or not. Absent if the keyspace does not count them. */
  readonly left?: bigint;
  /** Infinity for never. */
  readonly runsOutMs: number;
  readonly table?: Outlook['table'];
  /** Why its counter could not be read. */
  readonly failure?: string;
}

/** When a keyspace runs out at this rate, or its time field ends; Infinity for never. */
function runsOutMs({ left, renewsMs, endsMs }: Outlook, { rate, reserved }: Traffic, nowMs: number): number {
  const never = Number.POSITIVE_INFINITY;
  const emptyMs =
    left === undefined
      ? never
      : left + reserved === 0n
        ? nowMs
        : nowMs + (1000 * Number(left + reserved)) / rate;
  return Math.min(emptyMs < (renewsMs ?? never) ? emptyMs : never, endsMs ?? never);
}

/** Works out when keyspaces will run out, from their counters and from what the members report. */
export class Forecaster {
  constructor(private readonly node: Pick<IdNode, 'env' | 'fence' | 'time' | 'catalogue' | 'registry'>) {}

  /**
   * Forecasts for enough keyspaces to fill a list, for all that are in use or have a table, and for one of each
   * Snowflake timeline.
   * The busiest come first.
   */
  ofMany(reports: Reports): Promise<Forecast[]> {
    const traffic = sumTraffic(reports);
    const rateOf = ({ settings }: Definition): number => traffic.get(settings.name)?.rate ?? 0;
    const timelines = new Set<string>();
    const chosen = this.node.catalogue
      .all()
      .sort((a, b) => rateOf(b) - rateOf(a) || (a.settings.name < b.settings.name ? -1 : 1))
      .filter((definition, index) => {
        const { name, kind, layout, epoch, tick } = definition.settings;
        const timeline = [layout, epoch, tick].join();
        const first = kind === 'snowflake' && !definition.retired && !timelines.has(timeline);
        if (first) timelines.add(timeline);
        return first || index < LISTED_KEYSPACES || traffic.has(name) || hasTable(definition.settings);
      });
    return inBatches(chosen, (definition) => this.forecast(definition, traffic));
  }

  ofOne(definition: Definition, reports: Reports): Promise<Forecast> {
    return this.forecast(definition, sumTraffic(reports));
  }

  /** It never rejects: when the store is out of reach, the rest of the status matters most. */
  private async forecast(definition: Definition, all: ReadonlyMap<string, Traffic>): Promise<Forecast> {
    const { name } = definition.settings;
    const traffic = all.get(name) ?? NO_TRAFFIC;
    const unknown = { definition, rate: traffic.rate, runsOutMs: Number.POSITIVE_INFINITY };
    if (definition.retired) return { ...unknown, rate: 0 };
    try {
      const outlook = await this.outlookOf(name);
      return {
        ...unknown,
        left: outlook.left === undefined ? undefined : outlook.left + traffic.reserved,
        table: outlook.table,
        runsOutMs: runsOutMs(outlook, traffic, this.node.time.safeMs()),
      };
    } catch (error) {
      return { ...unknown, failure: messageOf(error) };
    }
  }

  private outlookOf(name: string): Promise<Outlook> {
    const { env, fence, catalogue } = this.node;
    // A store that lost writes would show more IDs left than there are.
    fence.refuseIfFrozen();
    // The definition is looked up again, because an issuer must never be made from one that a restore has replaced.
    const outlook = this.node.registry.open(catalogue.require(name)).outlook();
    return within(env.clock, READ_TIMEOUT_MS, outlook);
  }
}

export function usageOf({ definition, rate, left, runsOutMs, table, failure }: Forecast): Usage__Output {
  const foreseeable = runsOutMs <= END_OF_TIME_MS - 86_400_000;
  return {
    rate,
    left: left?.toString(),
    runsOut: foreseeable ? new Date(runsOutMs).toISOString() : undefined,
    scopes: definition.settings.scoped ? table?.scopes : undefined,
    receiptBytes: table?.receiptBytes.toString(),
    unknown: failure !== undefined && kindOf(definition).counter(definition)?.size ? true : undefined,
  };
}

/** The parts of a keyspace's room for scopes and for receipts that are in use, from 0 to about 1. */
export function roomUsed({ definition, table }: Forecast): { scopes?: number; receipts?: number } {
  const { maxScopes, receiptRoom } = definition.settings;
  return {
    scopes: table && maxScopes ? table.scopes / maxScopes : undefined,
    receipts: table && receiptRoom ? table.receiptBytes / (receiptRoom * MIB) : undefined,
  };
}

function sumTraffic(reports: Reports): Map<string, Traffic> {
  const sums = new Map<string, Traffic>();
  for (const { keyspace, rate, inHand } of reports.flatMap((report) => report?.traffic ?? [])) {
    const sum = sums.get(keyspace) ?? NO_TRAFFIC;
    sums.set(keyspace, { rate: sum.rate + rate, reserved: sum.reserved + BigInt(inHand) });
  }
  return sums;
}
