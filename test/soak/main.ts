import { parseArgs } from 'node:util';
import { type Memory, memoryOf, memoryProbe } from '../support/memory';
import { startCluster } from '../support/nodes';
import { cleanUp } from '../support/process';
import { delay } from '../support/wait';
import { growthOf, MAX_LIVE_GROWTH_MIB, MAX_RESIDENT_GROWTH_MIB } from './growth';
import { Load } from './load';

const READINGS = 20;

function printRow(...cells: string[]) {
  console.log(cells.map((cell) => cell.padStart(16)).join(''));
}

async function soak(seconds: number) {
  // Short-lived connections, so that whatever each leaves behind adds up.
  const { nodes } = await startCluster({ env: memoryProbe(), args: ['--max-connection-age', '20'] });
  const load = await Load.start(nodes);
  const startMs = performance.now();
  const history: Memory[][] = nodes.map(() => []);
  console.log('MiB of each node: live after a full collection / resident');
  printRow('seconds', 'calls', 'IDs', ...nodes.map(({ name }) => name));
  for (let reading = 1; reading <= READINGS; reading++) {
    await delay(Math.max(0, startMs + (seconds * 1000 * reading) / READINGS - performance.now()));
    const now = await Promise.all(nodes.map(memoryOf));
    for (const [i, memory] of now.entries()) history[i].push(memory);
    printRow(
      ...[(performance.now() - startMs) / 1000, load.calls, load.ids].map((value) => value.toFixed(0)),
      ...now.map(({ liveMiB, residentMiB }) => `${liveMiB.toFixed(1)} / ${residentMiB.toFixed(0)}`),
    );
  }
  const problems = await load.stop();
  for (const [i, { name }] of nodes.entries()) {
    const { liveMiB, residentMiB } = growthOf(history[i]);
    const verdict = `${name} grew by ${liveMiB.toFixed(1)} MiB live and ${residentMiB.toFixed(0)} MiB resident`;
    console.log(verdict);
    if (liveMiB > MAX_LIVE_GROWTH_MIB || residentMiB > MAX_RESIDENT_GROWTH_MIB)
      problems.push(`${verdict}; the limits are ${MAX_LIVE_GROWTH_MIB} and ${MAX_RESIDENT_GROWTH_MIB}`);
  }
  if (problems.length > 0) throw new Error(problems.join('\n'));
  console.log(`memory is flat over ${seconds} s, ${load.calls} calls and ${load.ids} IDs`);
}

async function main() {
  const { values } = parseArgs({ options: { seconds: { type: 'string', default: '600' } } });
  const seconds = Number(values.seconds);
  if (!(seconds >= 30 && seconds <= 86_400)) throw new Error('--seconds must be from 30 to 86400');
  await soak(seconds).finally(cleanUp);
}

main().then(
  () => process.exit(),
  (error) => {
    console.error(`error: ${error.message}`);
    process.exit(1);
  },
);
