import { inBatches } from '../base/async';
import { messageOf } from '../base/errors';
import { durationText } from '../base/wording';
import type { DecodedId } from '../formats/decoded';
import type { Definition } from '../formats/definition';
import { kindOf } from '../kinds/table';
import type { IdNode } from '../node/id-node';
import type { Forecast } from './forecast';
import type { Inspector } from './inspector';

/** An ID's time may be a little ahead, because of a wrong clock or a time zone. */
const MAX_AHEAD_MS = 86_400_000;
/** Any small number reads as a Snowflake ID from the very start of the epoch. */
const EPOCH_START_MS = 60_000;
/** For a counter whose position is not known, such as a scope's. */
const MAX_LIKELY_COUNT = 10n ** 12n;

/** What an ID means in some keyspaces. */
export interface Meaning {
  readonly keyspaces: string[];
  readonly decoded: DecodedId;
  /** Why these keyspaces have most likely not issued it. */
  readonly doubt?: string;
}

export interface Findings {
  /** The likeliest comes first. */
  readonly meanings: Meaning[];
  /** The keyspaces whose template it would fit if its check digit or date were right. */
  readonly typos: { readonly keyspace: string; readonly message: string }[];
}

interface Fit {
  readonly definition: Definition;
  readonly decoded: DecodedId;
}

/** Finds the keyspaces that may have issued an ID. */
export class IdSearch {
  constructor(
    private readonly node: Pick<IdNode, 'catalogue' | 'registry' | 'time'>,
    private readonly inspector: Pick<Inspector, 'forecastsOf'>,
  ) {}

  async inAll(id: string, revealVolume: boolean): Promise<Findings> {
    const { catalogue, registry } = this.node;
    const fits: Fit[] = [];
    const typos: Findings['typos'] = [];
    await inBatches(catalogue.all(), async (definition) => {
      const keyspace = definition.settings.name;
      try {
        fits.push({ definition, decoded: (await registry.inspect(keyspace)).decode(id, revealVolume) });
      } catch (error) {
        const message = messageOf(error);
        if (/ is mistyped: [^"]*$/.test(message)) typos.push({ keyspace, message });
      }
    });
    return { meanings: await this.judge(id, fits), typos };
  }

  /** Keyspaces in which the ID means the same share one meaning. */
  async judge(id: string, fits: readonly Fit[]): Promise<Meaning[]> {
    const nowMs = this.node.time.safeMs();
    // A text that fits a template speaks for itself. A bare number fits nearly every counter.
    const counted = /^\d+$/.test(id) ? fits.filter(({ decoded }) => countOf(decoded) !== undefined) : [];
    const forecasts = await this.inspector.forecastsOf(counted.map(({ definition }) => definition));
    const reached = new Map(forecasts.map((forecast) => [forecast.definition, highestCountOf(forecast)]));
    const meanings = new Map<string, Meaning>();
    for (const fit of fits.toSorted((a, b) =>
      a.definition.settings.name < b.definition.settings.name ? -1 : 1,
    )) {
      const { definition, decoded } = fit;
      const isAhead = (countOf(decoded) ?? 0n) > (reached.get(definition) ?? Number.POSITIVE_INFINITY);
      const doubt = isAhead ? 'the counter has not come that far' : doubtOf(fit, nowMs);
      const key = doubt && !decoded.time ? doubt : JSON.stringify([decoded, doubt]);
      const meaning = meanings.get(key) ?? { keyspaces: [], decoded, doubt };
      meaning.keyspaces.push(definition.settings.name);
      meanings.set(key, meaning);
    }
    // People mostly look up recent IDs.
    const ageOf = ({ decoded: { time } }: Meaning): number => (time ? Math.abs(nowMs - Date.parse(time)) : 0);
    return [...meanings.values()].sort((a, b) => ageOf(a) - ageOf(b));
  }
}

/** The count that no issued ID is likely to exceed. */
function highestCountOf({ definition, reached, renewsMs, table }: Forecast): bigint {
  if (definition.settings.scoped && table?.scopes === 0) return 0n;
  // An earlier period may have come further than this one.
  return (renewsMs ? undefined : reached) ?? MAX_LIKELY_COUNT;
}

/** How many IDs a counter has issued once it has issued this one. */
function countOf({ index, counter }: DecodedId): bigint | undefined {
  if (index !== undefined) return BigInt(index) + 1n;
  return counter === undefined ? undefined : BigInt(counter);
}

function doubtOf({ definition, decoded }: Fit, nowMs: number): string | undefined {
  const { epoch, datacenter } = definition.settings;
  const timeMs = Date.parse(decoded.time ?? '');
  // A code with a counter may have been given a date in the future.
  if (decoded.counter === undefined && timeMs > nowMs + MAX_AHEAD_MS)
    return `its time would be ${durationText((timeMs - nowMs) / 1000)} in the future`;
  if (decoded.kind !== 'snowflake') return undefined;
  if (timeMs < Date.parse(epoch ?? '') + EPOCH_START_MS) return 'it is too small for a Snowflake ID';
  if (decoded.datacenter !== datacenter) return 'it has the number of another datacenter';
  const { firstWorker = 0, fallbackWorker = 0 } = kindOf(definition).tickFormat(definition) ?? {};
  const { worker = 0 } = decoded;
  return worker < firstWorker || worker > fallbackWorker
    ? 'it has a worker ID that is not used there'
    : undefined;
}
