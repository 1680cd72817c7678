import { BackgroundTask } from '../../base/background-task';
import type { Environment } from '../../base/environment';
import { readText } from '../../base/text-file';

const POLL_MS = 1_000;
const SETTLE_MS = 100;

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
  let lastSeen: string | undefined;
  const load = async (): Promise<number> => {
    const contents = await Promise.all(paths.map((path) => path && readText(path)));
    const joined = contents.join('\0');
    const settled = current === undefined || joined === lastSeen;
    lastSeen = joined;
    if (joined === current) return POLL_MS;
    // Wait until two reads agree, because a file that is half written may hold a token without its limits.
    if (!settled) return SETTLE_MS;
    use(contents);
    if (current !== undefined) env.log.info({ files: names }, 'reloaded');
    current = joined;
    return POLL_MS;
  };
  await new BackgroundTask(env, `reload ${names}; the earlier contents stay in force`, load).run();
}
