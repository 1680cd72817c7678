import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import ts from 'typescript';
import { SAFEGUARDS, type Safeguard } from './safeguards';

const ROOT = join(__dirname, '../..');
const MAX_SEEDS = 10_000;
const MAX_TRIES = 10;

function sourceWithout({ name, file, find, replace }: Safeguard) {
  const pattern = new RegExp(find.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replace(/\s+/g, '\\s*'));
  const pieces = readFileSync(join(ROOT, 'src', file), 'utf8').split(pattern);
  if (pieces.length !== 2)
    throw new Error(`the patch for "${name}" matches src/${file} ${pieces.length - 1} times, not once`);
  return pieces.join(replace);
}

function simulateIn(copy: string, settings: Record<string, string>) {
  const { status, stdout, stderr } = spawnSync(process.execPath, ['--import', 'tsx', 'test/sim/main.ts'], {
    cwd: copy,
    env: { ...process.env, SEED: '', FIRST: '1', SEEDS: '1', ...settings },
    encoding: 'utf8',
  });
  const [, seed, violation] = /^seed (\d+): (.*)/.exec(stdout) ?? [];
  if (status !== 0 && !seed) throw new Error(`the simulation did not run:\n${stderr}`);
  return { seed, violation };
}

/** Goes on past a few other violations: a node may notice the damage and freeze before any ID repeats. */
function search(copy: string, breaks: RegExp): { seed?: string; violation?: string } {
  for (let first = 1, tries = 0; tries < MAX_TRIES; tries++) {
    const found = simulateIn(copy, { FIRST: `${first}`, SEEDS: `${MAX_SEEDS}` });
    if (!found.violation || breaks.test(found.violation)) return found;
    first = Number(found.seed) + 1;
  }
  return {};
}

/** Whether the simulation finds that the safeguard is gone. */
function tryWithout(safeguard: Safeguard, source: string, copy: string) {
  const compiled = join('dist', safeguard.file.replace(/ts$/, 'js'));
  const compilerOptions = { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.CommonJS };
  writeFileSync(join(copy, compiled), ts.transpile(source, compilerOptions));
  const { seed = '-', violation } = search(copy, safeguard.breaks);
  cpSync(join(ROOT, compiled), join(copy, compiled));

  let miss: string | undefined;
  if (!violation) miss = `no violation like ${safeguard.breaks} in the first seeds`;
  else if (simulateIn(copy, { FIRST: seed }).violation) miss = 'the seed fails with the safeguard too';
  console.log(`${seed.padStart(5)}  ${safeguard.name}\n       ${miss ? `MISSED: ${miss}` : violation}`);
  return !miss;
}

const sources = SAFEGUARDS.map(sourceWithout);
const copy = mkdtempSync(join(tmpdir(), 'idmint-mutants-'));
try {
  for (const path of ['dist', 'test/sim', 'package.json'])
    cpSync(join(ROOT, path), join(copy, path), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  console.log(' seed  safeguard removed');
  const found = SAFEGUARDS.filter((safeguard, i) => tryWithout(safeguard, sources[i], copy)).length;
  console.log(`the simulation found ${found} of ${SAFEGUARDS.length} removed safeguards`);
  if (found < SAFEGUARDS.length) process.exitCode = 1;
} finally {
  rmSync(copy, { recursive: true });
}
