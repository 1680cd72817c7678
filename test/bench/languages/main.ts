import { once } from 'node:events';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { cleanUp, onCleanUp, ROOT, run, spawnTethered } from '../../support/process';
import { LOAD_CORE, SERVER_CORE } from '../contenders';
import { figure, median, table } from '../report';
import { pinnedNode, pinnedRedis } from '../servers';

// Callers that want one ID at a time: through each example's buffer, from Redis, and from an empty grpc-go server.

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '1' },
    size: { type: 'string', default: '10000' },
  },
});

const THREADS = [1, 50];
const TARGET = 10;
const here = (path: string) => join(__dirname, path);
const example = (path: string) => join(ROOT, 'examples', path);
const CLASS_PATH = [
  example('java/target/classes'),
  example('java/target/dependency/*'),
  here('java/target/dependency/*'),
];
const LANGUAGES = {
  python: { warmUpSeconds: 0.3, command: [here('python/.venv/bin/python'), here('python/callers.py')] },
  go: { warmUpSeconds: 0.3, command: [here('go/target/callers')] },
  java: { warmUpSeconds: 4, command: ['java', '-cp', CLASS_PATH.join(':'), here('java/Callers.java')] },
};

async function rateOf(language: string, way: string, target: string, threads: number) {
  const { command, warmUpSeconds } = LANGUAGES[language];
  const settings = [way, target, threads, warmUpSeconds, values.seconds, values.size].map(String);
  const { code, stdout, stderr } = await run(['taskset', '-c', LOAD_CORE, ...command, ...settings], {
    env: { PYTHONPATH: example('python') },
  });
  if (code !== 0) throw new Error(`the ${language} callers failed: ${stderr}`);
  return Number(stdout);
}

async function emptyGoServer(): Promise<string> {
  const child = spawnTethered(['taskset', '-c', SERVER_CORE, here('go/target/empty')]);
  onCleanUp(() => child.kill());
  return (await once(createInterface(child.stdout), 'line'))[0];
}

async function main() {
  const languages = positionals.length > 0 ? positionals : Object.keys(LANGUAGES);
  if (!languages.every((language) => language in LANGUAGES))
    throw new Error(`the languages are ${Object.keys(LANGUAGES).join(', ')}`);
  const [node, redis, empty] = [await pinnedNode(), await pinnedRedis(false), await emptyGoServer()];
  await node.create('bench', { kind: 'sequence' });

  const row = table(`${cpus()[0].model}, ${process.arch}; batches of ${values.size}; IDs a second`, [
    ...['Language', 'Threads', 'Buffer', 'Its Redis client', 'Ratio'],
    ...['Empty grpc-go server, called from Go', 'Ratio'],
  ]);
  for (const language of languages) {
    for (const threads of THREADS) {
      // The contenders take turns, so that other load on the machine hits them alike.
      const rounds: number[][] = [];
      while (rounds.length < Number(values.rounds)) {
        rounds.push([
          await rateOf(language, 'buffer', node.address, threads),
          await rateOf(language, 'redis', redis, threads),
          // Go's stub is the fastest of the three, so this is the hardest form of the comparison.
          await rateOf('go', 'unary', empty, threads),
        ]);
      }
      const rate = (i: number) => figure(median(rounds.map((round) => round[i])));
      const ratio = (i: number) => {
        const value = median(rounds.map((round) => round[0] / round[i]));
        return `**${figure(value)}**${value < TARGET ? `, below ${TARGET}` : ''}`;
      };
      row([language, threads, rate(0), rate(1), ratio(1), rate(2), ratio(2)]);
    }
  }
}

main()
  .finally(cleanUp)
  .catch((error) => {
    console.error(error);
    process.exit(1);
  });
