import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const ROOT = join(__dirname, '../..');

// Standard input closes however the parent ends, even by SIGKILL, and the subshell then kills the
// process group made for this one child. `exec` gives the child the shell's process ID.
const TETHER = 'exec 3<&0; (read -r _ <&3; kill -s KILL -- "-$$") >/dev/null 2>&1 & exec env "$@" 3<&-';

/** Starts a process that cannot outlive this one. `env` reaches it alone, not the shell around it. */
export function spawnTethered(
  command: string[],
  env: Record<string, string> = {},
  output: 'pipe' | number = 'pipe',
): ChildProcess {
  const assignments = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return spawn('sh', ['-c', TETHER, 'sh', ...assignments, ...command], {
    stdio: ['pipe', output, output],
    env: cleanEnv(),
    detached: true,
  });
}

/** The developer's own idmint settings must not reach a test. */
export function cleanEnv() {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('IDMINT_')));
}

export interface RunOptions {
  env?: Record<string, string>;
  input?: string | Buffer;
  cwd?: string;
  timeoutMs?: number;
}

/** Runs a command to its end, and resolves whatever its exit code is. */
export function run(
  [file, ...args]: string[],
  { env, input = '', cwd, timeoutMs = 60_000 }: RunOptions = {},
) {
  const child = spawn(file, args, {
    env: { ...cleanEnv(), ...env },
    cwd,
    timeout: timeoutMs,
    killSignal: 'SIGKILL',
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  child.stdin.on('error', () => {}).end(input);
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve, reject) => {
    child.on('error', reject).on('close', (code) => resolve({ code, ...output }));
  });
}

const cleanups: (() => unknown)[] = [];

/** Has `cleanUp` undo something. */
export function onCleanUp(action: () => unknown) {
  cleanups.push(action);
}

/** Ends all that was started through test/support, newest first. Give it to `afterAll` or `afterEach`. */
export async function cleanUp() {
  for (const action of cleanups.splice(0).reverse()) await action();
}

export function tempDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'idmint-test-'));
  onCleanUp(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
