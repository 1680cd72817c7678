import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import ts from 'typescript';
import { DELETION_LOSS_SAFEGUARDS, DELETION_SAFEGUARDS } from './deletion-safeguards';
import { LOSS_SAFEGUARDS } from './loss-safeguards';
import { SAFEGUARDS, type Safeguard, SUCCESSION_SAFEGUARDS } from './safeguards';
import { type Subject, simulate } from './simulate';
import { TABLE_SAFEGUARDS } from './tables/safeguards';

// With an argument, it tries only the safeguards whose names match that regular expression.

const ROOT = join(__dirname, '../..');
const MAX_SEEDS = 20_000;
const MAX_TRIES = 30;
const MAX_AT_ONCE = 4;
const BY_SUBJECT: Record<Subject | 'losses', Safeguard[]> = {
  marks: SAFEGUARDS,
  tables: TABLE_SAFEGUARDS,
  successions: SUCCESSION_SAFEGUARDS,
  deletions: DELETION_SAFEGUARDS,
  losses: [...LOSS_SAFEGUARDS, ...DELETION_LOSS_SAFEGUARDS],
};

function sourceWithout({ name, file, find, replace }: Safeguard) {
  const pattern = new RegExp(find.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replace(/\s+/g, '\\s*'));
  const pieces = readFileSync(join(ROOT, 'src', file), 'utf8').split(pattern);
  if (pieces.length !== 2)
    throw new Error(`the patch for "${name}" matches src/${file} ${pieces.length - 1} times, not once`);
  return pieces.join(replace);
}

async function simulateIn(copy: string, settings: Record<string, string>) {
  const { code, stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['--import', 'tsx', 'test/sim/main.ts'],
    {
      cwd: copy,
      env: { ...process.env, NODE_COMPILE_CACHE: join(copy, 'cache'), SEED: '', ...settings },
    },
  ).catch((error) => error);
  const [, seed, violation] = /^seed (\d+): (.*)/.exec(stdout) ?? [];
  if (code !== undefined && !seed) throw new Error(`the simulation did not run:\n${stderr}`);
  return { seed, violation };
}

/** Goes on past other violations: a node may notice the damage and freeze before any ID repeats. */
async function search(copy: string, safeguard: Safeguard): Promise<{ seed?: string; violation?: string }> {
  const ONLY = Object.keys(BY_SUBJECT).find((subject) => BY_SUBJECT[subject].includes(safeguard));
  for (let first = 1, tries = 0; tries < MAX_TRIES; tries++) {
    const found = await simulateIn(copy, { ONLY, FIRST: `${first}`, SEEDS: `${MAX_SEEDS}` });
    if (!found.violation || safeguard.breaks.test(found.violation)) return found;
    first = Number(found.seed) + 1;
  }
  return {};
}

/** Whether the simulation finds that the safeguard is gone. */
async function tryWithout(safeguard: Safeguard, source: string, copy: string) {
  const compiled = join('dist', safeguard.file.replace(/ts$/, 'js'));
  const compilerOptions = { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.CommonJS };
  writeFileSync(join(copy, compiled), ts.transpile(source, compilerOptions));
  const { seed = '-', violation } = await search(copy, safeguard);
  cpSync(join(ROOT, compiled), join(copy, compiled));

  let miss: string | undefined;
  if (!violation) miss = `no violation like ${safeguard.breaks} in the first seeds`;
  else if ((await simulate(Number(seed))).violation) miss = 'the seed fails with the safeguard too';
  console.log(`${seed.padStart(5)}  ${safeguard.name}\n       ${miss ? `MISSED: ${miss}` : violation}`);
  return !miss;
}

async function inCopy(work: (copy: string) => Promise<void>) {
  const copy = mkdtempSync(join(tmpdir(), 'idmint-mutants-'));
  try {
    for (const path of ['dist', 'test/sim', 'package.json'])
      cpSync(join(ROOT, path), join(copy, path), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
    await work(copy);
  } finally {
    rmSync(copy, { recursive: true });
  }
}

async function main() {
  const wanted = new RegExp(process.argv[2] ?? '');
  const chosen = Object.values(BY_SUBJECT)
    .flat()
    .filter(({ name }) => wanted.test(name));
  if (chosen.length === 0) throw new Error(`no safeguard's name matches ${wanted}`);
  // All copies take their next safeguard from this one iterator.
  const queue = chosen.map((safeguard) => ({ safeguard, source: sourceWithout(safeguard) })).values();
  let found = 0;
  const work = async (copy: string) => {
    for (const { safeguard, source } of queue) if (await tryWithout(safeguard, source, copy)) found++;
  };
  console.log(' seed  safeguard removed');
  const copies = Array.from({ length: Math.min(availableParallelism(), MAX_AT_ONCE) }, () => inCopy(work));
  // A failure is thrown only once all copies are removed.
  await Promise.allSettled(copies);
  await Promise.all(copies);
  console.log(`the simulation found ${found} of ${chosen.length} removed safeguards`);
  if (found < chosen.length) process.exitCode = 1;
}

main();
