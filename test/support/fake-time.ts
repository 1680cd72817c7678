import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tempDirectory } from './process';

/** A wall clock for one real process, which a test can step. The monotonic clock stays true. */
export function steppableClock(offsetMs = 0) {
  const file = join(tempDirectory(), 'offset');
  const setOffset = (toMs: number) => {
    writeFileSync(`${file}.new`, `${toMs}`);
    renameSync(`${file}.new`, file);
  };
  setOffset(offsetMs);
  const preload = JSON.stringify(join(ROOT, 'test/support/offset-clock.js'));
  return { env: { NODE_OPTIONS: `--require ${preload}`, CLOCK_OFFSET_FILE: file }, setOffset };
}
