import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { NodeProcess } from './nodes';
import { ROOT, tempDirectory } from './process';
import { eventually } from './wait';

export interface Memory {
  /** Heap and buffers, after a full collection. */
  liveMiB: number;
  residentMiB: number;
  /** The most that has ever been resident. */
  peakMiB: number;
}

const kustomization = readFileSync(join(ROOT, 'deploy/kubernetes/base/kustomization.yaml'), 'utf8');
/** The heap that the manifests give a node. */
export const DEPLOYED_HEAP = /NODE_OPTIONS=(.*)/.exec(kustomization)[1];

/** The environment of a node that `memoryOf` can measure. */
export function memoryProbe(nodeFlags = '') {
  const preload = JSON.stringify(join(ROOT, 'test/support/memory-probe.js'));
  return {
    NODE_OPTIONS: `--expose-gc --require ${preload} ${nodeFlags}`,
    MEMORY_PROBE_DIRECTORY: tempDirectory(),
  };
}

export function memoryOf({ pid, options }: NodeProcess): Promise<Memory> {
  const file = `${options.env?.MEMORY_PROBE_DIRECTORY}/${pid}`;
  rmSync(file, { force: true });
  process.kill(pid as number, 'SIGUSR2');
  return eventually(() => JSON.parse(readFileSync(file, 'utf8')));
}
