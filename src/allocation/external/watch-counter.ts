import { sleep } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { max, type Span } from '../../base/spans';
import type { SequenceSettings } from '../../formats/sequence-settings';
import { ExternalCounter, type ExternalParts, markOf } from './external-counter';

const LOOK_EVERY_MS = 500;
/** How long it may take until one of idmint's own adds is recorded in the mark. */
const RECORDING_MS = 2_000;
const RECORDING_POLL_MS = 50;

export interface WatchOptions {
  readonly watchMs: number;
  /** The operator states that no higher ID was given out. With it, a counter that cannot be read is no obstacle. */
  readonly past?: bigint;
  /** If this watch continues an earlier one: the counter's next free number at the end of that watch. */
  readonly since?: bigint;
  /** Whether the caller has stopped waiting. */
  cancelled(): boolean;
}

export interface Watched {
  /** The counter's next free number at the last look that could read it. */
  readonly position?: bigint;
  /** A number above all that the counter is known to have given out. */
  readonly next: bigint;
}

/** Rejects if anybody but idmint moves a sequence's external counter. Nodes keep drawing during the watch. */
export async function watchCounter(
  parts: Omit<ExternalParts, 'fence'>,
  settings: SequenceSettings,
  options: WatchOptions,
): Promise<Watched> {
  const { clock } = parts.env;
  const external = new ExternalCounter(parts, settings);
  const mark = markOf(parts, settings.name);
  let next = max((options.past ?? -1n) + 1n, options.since ?? 0n);

  const look = async (): Promise<bigint | undefined> => {
    const position = await external.locate(await mark.read()).catch((error: unknown) => {
      if (options.past === undefined) throw error;
    });
    next = max(next, position?.next ?? 0n);
    return position?.next;
  };

  const drawnByIdmint = async ({ from, to }: Span): Promise<boolean> => {
    const untilMs = clock.monotonicMs() + RECORDING_MS;
    for (;;) {
      const late = clock.monotonicMs() > untilMs;
      if ((await mark.read()).drawn?.some((span) => span.from <= from && to <= span.to)) return true;
      if (late) return false;
      await sleep(clock, RECORDING_POLL_MS);
    }
  };

  let from = options.since ?? (await look());
  for (let watchedMs = 0; watchedMs < options.watchMs && !options.cancelled(); watchedMs += LOOK_EVERY_MS) {
    await sleep(clock, LOOK_EVERY_MS);
    const to = (await look()) ?? from;
    if (from !== undefined && to !== undefined && to !== from) {
      if (to < from || !(await drawnByIdmint({ from, to }))) {
        throw new IdmintError(
          'COUNTER_IN_USE',
          `others are still moving ${external.location.title}; stop every writer of it, then detach again`,
        );
      }
    }
    from = to;
  }
  if (options.cancelled()) throw new IdmintError('CANCELLED', 'the detach was cancelled');
  return { position: from, next };
}
