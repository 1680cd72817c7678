import { existsSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onCleanUp, tempDirectory } from './process';

function findLibfaketime() {
  const directories = ['/usr/lib', '/usr/lib64', '/usr/local/lib'].filter(existsSync);
  const library = [...directories, ...readdirSync('/usr/lib').map((name) => `/usr/lib/${name}`)]
    .map((directory) => `${directory}/faketime/libfaketimeMT.so.1`)
    .find(existsSync);
  if (!library) throw new Error('libfaketime was not found; this test needs Linux and its faketime package');
  return library;
}

/** The wall clock of one process, through libfaketime. Its monotonic clock stays true. */
export class WallClock {
  private readonly file = join(tempDirectory(), 'offset');
  readonly env = {
    LD_PRELOAD: findLibfaketime(),
    FAKETIME_TIMESTAMP_FILE: this.file,
    FAKETIME_CACHE_DURATION: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    // The library's workaround for old C libraries makes timed waits spin.
    FAKETIME_FORCE_MONOTONIC_FIX: '0',
  };

  constructor() {
    this.set(0);
  }

  set(offsetMs: number) {
    writeFileSync(`${this.file}.new`, `${offsetMs < 0 ? '' : '+'}${(offsetMs / 1000).toFixed(3)}\n`);
    renameSync(`${this.file}.new`, this.file);
  }
}

/** Each preloaded process makes shared memory, which a killed one leaves behind. */
export function sweepAfter({ pid }: { pid?: number }) {
  onCleanUp(() => {
    for (const name of ['faketime_shm', 'sem.faketime_sem'])
      rmSync(`/dev/shm/${name}_${pid}`, { force: true });
  });
}
