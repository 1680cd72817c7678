import { readFile } from 'node:fs/promises';
import type { Environment } from '../core/environment';
import { Routine } from '../core/routine';

const POLL_MS = 1_000;

/**
 * Calls `use` with the files' contents now, and again whenever they change. If it throws, the first
 * call rejects; after that the old contents stay in force, since a rotation may be half done.
 * It polls, because Kubernetes swaps a Secret by a symbolic link that file watchers miss.
 */
export async function watchFiles(
  env: Environment,
  paths: readonly (string | undefined)[],
  use: (contents: (string | undefined)[]) => void,
): Promise<void> {
  const names = paths.filter(Boolean).join(', ');
  let current: string | undefined;
  const load = async (): Promise<number> => {
    const contents = await Promise.all(
      paths.map(async (path) => path && new TextDecoder().decode(await readFile(path))),
    );
    const joined = contents.join('\0');
    if (joined !== current) {
      use(contents);
      if (current !== undefined) env.log.info({ files: names }, 'reloaded');
      current = joined;
    }
    return POLL_MS;
  };
  await new Routine(env, `reload ${names}; the earlier contents stay in force`, load).run();
}
