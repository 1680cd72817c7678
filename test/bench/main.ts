import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { cleanUp } from '../support/process';
import { measureCosts } from './costs';
import { measureKeyspaces } from './keyspaces';
import { racePeers } from './peers';
import { measureScopes } from './scopes';
import { sweepAll } from './wide';

const { values, positionals } = parseArgs({ allowPositionals: true, options: { chart: { type: 'string' } } });
const [part = 'peers', ...only] = positionals;

const PARTS: Record<string, () => Promise<void>> = {
  peers: () => racePeers(only, values.chart),
  wide: () => sweepAll(only),
  keyspaces: () => measureKeyspaces(only),
  scopes: () => measureScopes(only),
  costs: () => measureCosts(only),
};

async function main() {
  if (!PARTS[part])
    throw new Error(`the parts are ${Object.keys(PARTS).join(', ')}; words after one pick its rows`);
  console.log(`${cpus()[0].model}, ${process.arch}, Node ${process.version}`);
  await PARTS[part]().finally(cleanUp);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
