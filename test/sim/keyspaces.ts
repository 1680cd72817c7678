import { type Dice, START_MS } from './world';

/** What an ID says of itself, read without the code under test. */
export interface Reading {
  /** IDs are in order only among those of one run: a counter's period, or all that are not fallback IDs. */
  readonly run?: number;
  /** The start of its tick or period. */
  readonly timeMs?: number;
  /** In a kind that counts: its place in its run, from 0. */
  readonly index?: number;
  readonly fallback?: boolean;
}

/** A keyspace to simulate. Its IDs are all digits and fit a double, which keeps the checks cheap. */
export interface Keyspace {
  readonly kind: string;
  readonly spec: { readonly name: string; readonly [setting: string]: string | number | boolean };
  /** Keyspaces with one space may not repeat each other's IDs either. */
  readonly space?: string;
  /** The largest call. */
  readonly most: number;
  /** Whether it has a counter, and so needs no worker ID. */
  readonly counts?: boolean;
  /** Whether it counts by the day, and so takes a date. */
  readonly daily?: boolean;
  /** Of a sequence: how many IDs it was made with. */
  readonly size?: number;
  /** Of a sequence: allows for a higher `max`, and returns it. */
  raise?(): number;
  /** Nothing if the keyspace could never issue it. */
  read(id: number): Reading | undefined;
}

const EPOCH_MS = START_MS - 400 * 86_400_000;

/** One or three worker IDs and a few numbers a tick, so that pools, ticks and windows fill up. */
function snowflakes(dice: Dice): Keyspace[] {
  const workerBits = dice.between(1, 2);
  const sequenceBits = dice.between(1, 3);
  const tickMs = dice.pick([1, 10, 100, 250, 1_000, 1_000]);
  const [workers, sequences] = [2 ** workerBits, 2 ** sequenceBits];
  const layout = `time:40,worker:${workerBits},sequence:${sequenceBits}`;
  return ['flake', 'flake-twin'].slice(0, dice.between(1, 2)).map((name) => ({
    kind: 'snowflake',
    spec: {
      name,
      kind: 'snowflake',
      layout,
      tick: `${tickMs}ms`,
      epoch: `${EPOCH_MS}`,
      spread: dice.pick(['all', 'all', '2']),
    },
    space: layout,
    most: Math.min(40, (sequences * 1_000) / tickMs),
    read: (id) =>
      timed(
        EPOCH_MS + Math.floor(id / workers / sequences) * tickMs,
        Math.floor(id / sequences) % workers === workers - 1,
      ),
  }));
}

function serialCode(dice: Dice): Keyspace {
  const template = '{time:yyMMddHHmmss}{infix:1}{serial:1}';
  return {
    kind: 'code with serial',
    spec: { name: 'order', kind: 'code', template, scramble: dice.chance(0.2) },
    most: 10,
    read(id) {
      const [year, month, ...rest] = [12, 10, 8, 6, 4, 2].map((place) => Math.floor(id / 10 ** place) % 100);
      return timed(Date.UTC(2000 + year, month - 1, ...rest), Math.floor(id / 10) % 10 === 9);
    },
  };
}

const timed = (timeMs: number, fallback: boolean): Reading => ({
  timeMs,
  fallback,
  run: fallback ? undefined : 0,
});

export function counterCode(settings: Record<string, number | boolean>): Keyspace {
  return {
    kind: 'code with counter',
    spec: { name: 'invoice', kind: 'code', template: '{time:yyyyMMdd}{counter:4}', ...settings },
    most: 40,
    counts: true,
    daily: true,
    read(id) {
      const run = Math.floor(id / 1e4);
      const timeMs = Date.UTC(Math.floor(run / 1e4), (Math.floor(run / 100) % 100) - 1, run % 100);
      return id % 1e4 === 0 ? undefined : { run, timeMs, index: (id % 1e4) - 1 };
    },
  };
}

function sequence(name: string, settings: Record<string, number | boolean>, most = 40): Keyspace {
  let { start = 1, step = 1, max = Number.MAX_SAFE_INTEGER } = settings as Record<string, number>;
  return {
    kind: `${name} sequence`,
    spec: { name, kind: 'sequence', ...settings },
    most,
    counts: true,
    size: (max - start) / step + 1,
    raise: () => (max += 100),
    read: (id) =>
      id >= start && id <= max && (id - start) % step === 0
        ? { run: 0, index: (id - start) / step }
        : undefined,
  };
}

export const strictSequence = () => sequence('strict', { strict: true }, 3);

/** A segment is at most 1% of what is left, so a low `max` makes for many small ones. */
const MAKERS: ((dice: Dice) => Keyspace | Keyspace[])[] = [
  snowflakes,
  snowflakes,
  snowflakes,
  serialCode,
  (dice) => counterCode(dice.pick([{}, {}, { strict: true }, { scramble: true }])),
  () => sequence('plain', {}, 300),
  () => sequence('stepped', { start: 7, step: 5, max: 40_000 }),
  (dice) => sequence('bounded', { max: dice.scale(100, 5_000) }, 10),
  (dice) => sequence('spread', { spread: dice.between(2, 3), max: 8_000 }),
  () => sequence('scrambled', { scramble: true, start: 100, max: 8_000 }),
  strictSequence,
];

/** Few at a time, so that each meets much of the load and many of the faults. */
export function chooseKeyspaces(dice: Dice): Keyspace[] {
  const makers = new Set([dice.pick(MAKERS), dice.pick(MAKERS)]);
  return [...makers].flatMap((make) => make(dice));
}

/** Made and retired while the faults go on. */
export const LATECOMER = sequence('late', { max: 8_000 });

export const canAdvance = ({ spec }: Keyspace) => spec.kind === 'sequence' && !spec.scramble;

/** Whether, without faults, its IDs come in order and without gaps. */
export const countsAlone = ({ counts, spec }: Keyspace) => counts && !spec.scramble && !spec.spread;
