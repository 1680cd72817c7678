import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { cleanEnv, ROOT } from '../../support/process';

/** Filled by setup.sh. */
export const CACHE = join(ROOT, '.cache/deploy');
export const TOOLS = join(CACHE, 'tools');

function tool(name: string, args: string[], env = {}) {
  const options = { cwd: join(ROOT, 'deploy'), env: { ...cleanEnv(), ...env }, stdio: 'pipe' } as const;
  return `${execFileSync(join(TOOLS, 'bin', name), args, options)}`;
}

/** What kustomize makes of a directory under deploy/kubernetes. */
export function render(directory: string) {
  const text = tool('kustomize', ['build', join('kubernetes', directory)]);
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  const all = (kind: string) => objects.filter((object) => object.kind === kind);
  const get = (kind: string, name: string) => {
    const found = all(kind).find(({ metadata }) => metadata.name === name);
    if (!found) throw new Error(`${directory} has no ${kind} ${name}`);
    return found;
  };
  /** Every pod template. */
  const pods = [
    ...all('StatefulSet').map(({ spec }) => spec.template),
    ...all('CronJob').map(({ spec }) => spec.jobTemplate.spec.template),
  ];
  return { objects, all, get, pods };
}

export type Rendered = ReturnType<typeof render>;

/** What Compose makes of deploy/compose.yaml. */
export function composeModel(env: object, ...flags: string[]) {
  return JSON.parse(tool('docker-compose', [...flags, 'config', '--format', 'json'], env));
}
