import { setImmediate } from 'node:timers/promises';
import { hasLosses, simulate, subjectOf } from './simulate';

const PROGRESS_SEEDS = 10_000;

function setting(name: string, fallback: number) {
  const text = process.env[name] || `${fallback}`;
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  console.error(`${name} must be a whole number from 1 to 999999999, not ${JSON.stringify(text)}`);
  return process.exit(2);
}

async function main() {
  const replay = Boolean(process.env.SEED);
  const first = setting(replay ? 'SEED' : 'FIRST', 1);
  const last = replay ? first : first + setting('SEEDS', 1_000) - 1;
  // With "marks", "tables", "successions", "deletions" or "losses", other runs are skipped. That finds mutants sooner.
  const only = replay ? undefined : process.env.ONLY;
  const totals = new Map<string, number>();
  let digest = 0;
  let unhandled: string | undefined;
  process.on('unhandledRejection', (error) => {
    unhandled ??= `crash: ${replay ? (error as Error).stack : error}`;
  });
  // Refusals are many, and their stacks would take a good part of the time.
  if (!replay) Error.stackTraceLimit = 0;

  for (let seed = first; seed <= last; seed++) {
    if (only && (hasLosses(seed) ? 'losses' : subjectOf(seed)) !== only) continue;
    const result = await simulate(seed, replay ? console.log : undefined);
    // Node reports unhandled rejections only between turns of its event loop.
    await setImmediate();
    const violation = unhandled ?? result.violation;
    if (violation) {
      console.log(`seed ${seed}: ${violation}\nreplay it with: make sim SEED=${seed}`);
      process.exitCode = 1;
      return;
    }
    for (const [what, count] of Object.entries(result.counts))
      totals.set(what, (totals.get(what) ?? 0) + count);
    digest = (Math.imul(digest, 31) + result.digest) >>> 0;
    if (seed < last && (seed - first + 1) % PROGRESS_SEEDS === 0) console.error(`passed up to seed ${seed}`);
  }

  const sum = (prefix: string) =>
    [...totals].reduce((total, [what, count]) => total + (what.startsWith(prefix) ? count : 0), 0);
  for (const what of [...totals.keys()].sort()) console.log(`${`${totals.get(what)}`.padStart(12)}  ${what}`);
  console.log(
    `seeds ${first} to ${last} passed: ${sum('IDs:')} IDs, ${sum('fault:')} faults, digest ${digest.toString(16)}`,
  );
  const { user, system } = process.cpuUsage();
  console.error(`${((user + system) / 1000 / (last - first + 1)).toFixed(1)} ms of CPU a seed`);
}

main();
