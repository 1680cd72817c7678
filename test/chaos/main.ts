import { randomBytes } from 'node:crypto';
import { availableParallelism, cpus } from 'node:os';
import { Command } from 'commander';
import { foldRecord } from '../../dist/allocation/tables/table-records';
import { table } from '../../dist/cli/output';
import { numberFrom } from '../../dist/cli/parsers';
import { markRecord } from '../../dist/marks/mark-record';
import { PATHS } from '../../dist/store/paths';
import { put, requireRecord } from '../../dist/store/records';
import { formed, ownerOf } from '../support/nodes';
import { cleanUp } from '../support/process';
import { delay, eventually } from '../support/wait';
import { heal, inflict, schedule } from './faults';
import { GAPLESS } from './gapless-load';
import { Load, SCOPED } from './load';
import { type Loss, Losses, lossSchedule, nameOf } from './losses';
import { Rig } from './rig';

const flags = new Command('make chaos ARGS=')
  .description('checks every ID that a cluster on loopback gives out through real faults')
  .option('--faults <count>', 'at least this many', numberFrom(0, 100_000), 200)
  .option('--ids <count>', 'at least this many', numberFrom(0, 1e11), 100_000_000)
  .option('--failovers <count>', 'owners to kill, and to pause, one at a time', numberFrom(0, 1_000), 5)
  .option('--losses <count>', "times to wipe ZooKeeper's data or put it back", numberFrom(0, 1_000), 8)
  .option('--minutes <count>', 'fail if it takes longer', numberFrom(1, 1_440), 30)
  .option('--seed <text>', 'of the schedule of faults', randomBytes(4).toString('hex'))
  .option('--sabotage', 'set a mark back in ZooKeeper, to see the check fail')
  .parse()
  .opts();

const startMs = performance.now();
const inflicted = new Map<string, number>();
/** From the end of a recovery until every keyspace was served on every route. */
const resumptionsMs: number[] = [];
const folds: string[][] = [];
const failovers = { killed: [], paused: [] } as Record<string, { client: number; stubs: number }[]>;

const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;
const figure = (count: number) => count.toLocaleString('en');
const faultCount = () => [...inflicted.values()].reduce((sum, count) => sum + count, 0);

/** In an otherwise healthy cluster, under the same load. */
async function timeFailovers(rig: Rig, load: Load) {
  for (let i = 0; i < flags.failovers; i++) {
    for (const [how, times] of Object.entries(failovers)) {
      await formed(rig.nodes);
      // Lets the client find its way back to the owners, so that it has something to lose.
      await delay(2_000);
      const index = rig.nodes.indexOf(await ownerOf(rig.nodes, i % 2 ? 'strict-sequence' : 'sequence'));
      const sinceMs = performance.now();
      if (how === 'killed') await rig.members[index].end('kill');
      else rig.nodes[index].pause();
      times.push(await load.timeUntilServed(sinceMs, index));
      await heal(rig);
    }
  }
}

function announce(load: Load, names: string[]) {
  console.log(`${seconds(performance.now() - startMs)}, ${figure(load.issued)} IDs: ${names.join('; ')}`);
  for (const name of names) inflicted.set(name, (inflicted.get(name) ?? 0) + 1);
}

async function runLoss(load: Load, losses: Losses, loss: Loss) {
  announce(load, [nameOf(loss)]);
  await load.whileFrozen(async () => {
    await losses.inflict(loss);
    await losses.recover(loss);
    const { client, stubs } = await load.timeUntilServed(performance.now());
    resumptionsMs.push(Math.max(client, stubs));
  });
  await load.exact.goesOn();
}

/** The losses are spread evenly between the rounds. */
async function runRounds(rig: Rig, load: Load, losses: Losses) {
  const [rounds, comingLosses] = [schedule(flags.seed), lossSchedule(flags.seed)];
  while (rig.crashes.length === 0) {
    const progress = faultCount() >= flags.faults ? 1 : faultCount() / flags.faults;
    if (resumptionsMs.length < Math.round(progress * flags.losses)) {
      await runLoss(load, losses, comingLosses.next().value);
      continue;
    }
    if (progress === 1 && load.issued >= flags.ids) return;
    const round = rounds.next().value;
    announce(
      load,
      round.faults.map(({ name }) => name),
    );
    await inflict(rig, round);
    await heal(rig);
    await load.timeUntilServed(0);
  }
}

/** A run in which no log was folded would prove little about tables, so a short one goes on until each has been. */
async function countFolds({ store }: Rig) {
  for (const name of [SCOPED, GAPLESS]) {
    const readFolded = async () => {
      const { record, version } = await requireRecord(store, foldRecord, PATHS.pages(name));
      if (record.first === 0) throw new Error(`the log of ${name} was never folded`);
      return [record.first, version, (await store.list(PATHS.pages(name))).length];
    };
    folds.push([name, ...(await eventually(readFolded, { timeoutMs: 60_000, intervalMs: 500 })).map(figure)]);
  }
}

/** Keeps the revision and the token, so that no node can tell. */
function sabotage({ store }: Rig) {
  const path = PATHS.counter('strict-sequence');
  return eventually(async () => {
    const { record, version } = await requireRecord(store, markRecord, path);
    await store.commit([put(markRecord, path, { ...record, value: 0n }, version)]);
  });
}

function report(load: Load, { recoveriesMs, interruptions, retries }: Losses) {
  const counts = (map: Map<string, number>) => [...map].sort().map(([name, count]) => [name, figure(count)]);
  const spread = (times: number[]) =>
    [times.sort((a, b) => a - b)[times.length >> 1], Math.max(...times)].map(seconds).join(' / ');
  const tables = [
    table(['Fault', 'Times'], counts(inflicted)),
    table(['Call failed with', 'Times'], counts(load.refusals)),
    table(
      ['Keyspace', 'IDs', 'Of them in ranges', 'Longest stall: client', 'plain stubs'],
      load.audits.map(({ keyspace, log, inRanges, longestStallMs: { client, stubs } }) => [
        keyspace,
        ...[log.count, inRanges].map(figure),
        ...[client, stubs].map(seconds),
      ]),
    ),
    table(
      ['Gapless series', 'Keys', 'Numbers', 'Answers that were repeats'],
      load.gapless.audits.map(({ scope, keys, numbers, repeatedAnswers }) => [
        scope,
        ...[keys, numbers, repeatedAnswers].map(figure),
      ]),
    ),
    table(['Table', 'Log entries folded', 'In transactions', 'Pages'], folds),
    table(
      [
        'All served again after an owner was',
        'Times',
        'Client (median / worst)',
        'Plain stubs on both other nodes',
      ],
      Object.entries(failovers)
        .filter(([, times]) => times.length > 0)
        .map(([how, times]) => [
          how,
          `${times.length}`,
          spread(times.map(({ client }) => client)),
          spread(times.map(({ stubs }) => stubs)),
        ]),
    ),
    table(
      ["After a loss of ZooKeeper's data", 'Times', 'Median / worst'],
      Object.entries({ 'idmint recover took': recoveriesMs, 'then all served after': resumptionsMs })
        .filter(([, times]) => times.length > 0)
        .map(([what, times]) => [what, `${times.length}`, spread(times)]),
    ),
    table(
      ['idmint recover was run again after', 'Times'],
      [...new Set([...interruptions, ...retries])].map((why) => [
        why,
        `${[...interruptions, ...retries].filter((each) => each === why).length}`,
      ]),
    ),
    `Numbers of scopes that had to be exactly the next: ${figure(load.exact.numbers)}`,
  ];
  console.log(`\n${tables.join('\n\n')}\n`);
  console.log(
    `${figure(load.issued)} IDs and ${faultCount()} faults in ${seconds(performance.now() - startMs)}, seed ${flags.seed}, ` +
      `on ${availableParallelism()} cores (${cpus()[0].model}); the checker's peak memory was ${Math.round(process.resourceUsage().maxRSS / 1024)} MiB`,
  );
}

async function main() {
  console.log(`seed ${flags.seed}`);
  const rig = new Rig();
  await rig.start();
  const load = new Load(rig);
  const losses = new Losses(rig);
  const run = async () => {
    await load.start();
    await load.timeUntilServed(0);
    if (flags.sabotage) await sabotage(rig);
    await timeFailovers(rig, load);
    await runRounds(rig, load, losses);
    await load.timeUntilServed(0);
    await countFolds(rig);
    await load.gapless.finish(rig.nodes[0].admin);
    return [];
  };
  const cutShort = await Promise.race([
    run().catch((error) => [
      `${error.stack}`,
      ...rig.nodes.map(({ name, log }) => `${name}: ${log.slice(-2_000)}`),
    ]),
    delay(flags.minutes * 60_000, [`not done after ${flags.minutes} minutes`]),
    new Promise<string[]>((resolve) => process.once('SIGINT', () => resolve(['interrupted']))),
  ]);
  await load.stop();
  const findings = [
    ...[...load.audits, ...load.gapless.audits, load.exact].flatMap((audit) => audit.findings()),
    ...rig.crashes,
    ...[...load.surprises].map(([reason, message]) => `a call failed with ${reason}: ${message}`),
    ...cutShort,
  ];
  report(load, losses);
  console.log(
    findings.length > 0
      ? `FAILED\n${findings.join('\n')}`
      : 'PASSED: no duplicate, strict order held, no gap in a gapless series or a scope, no node crashed',
  );
  return findings.length > 0 ? 1 : 0;
}

main()
  .catch((error) => {
    console.error(error);
    return 1;
  })
  .then((code) => cleanUp().then(() => process.exit(code)));
