import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Range } from '../../dist/base/batch';
import { tempDirectory } from '../support/process';

const PAGE_MASK = 0xffffn;
/** A prime, so that the pages of any layout spread over all files. */
const FILES = 61n;
const BUFFERED_NUMBERS = 2_048;

/**
 * Finds IDs that were given twice, exactly, without keeping them in memory.
 * Runs of consecutive IDs go to files by their page, so that equal IDs meet in one, and each file is sorted alone.
 */
export class IdLog {
  count = 0;
  private readonly files;

  constructor() {
    const directory = tempDirectory();
    this.files = Array.from({ length: Number(FILES) }, (_, index) => ({
      path: join(directory, `${index}`),
      /** The first and the last ID of each run. */
      buffer: new BigInt64Array(BUFFERED_NUMBERS),
      used: 0,
    }));
  }

  add({ first, count, step }: Range) {
    if (step === 1n) this.addRun(first, first + BigInt(count - 1));
    else this.addEach(Array.from({ length: count }, (_, i) => first + BigInt(i) * step));
  }

  addEach(ids: readonly bigint[]) {
    for (let from = 0, to = 0; to < ids.length; to++) {
      if (ids[to + 1] === ids[to] + 1n) continue;
      this.addRun(ids[from], ids[to]);
      from = to + 1;
    }
  }

  /** The first ID of each overlap between runs. */
  *repeats() {
    let checked = 0n;
    for (const file of this.files) {
      this.flush(file);
      const numbers = new BigInt64Array(Uint8Array.from(readFileSync(file.path)).buffer);
      const [firsts, lasts] = [0, 1].map((side) => numbers.filter((_, i) => i % 2 === side).sort());
      for (let i = 0; i < firsts.length; i++) {
        // No more than i runs have begun before this one, so unless all of them have ended, it lies in one.
        if (i > 0 && firsts[i] <= lasts[i - 1]) yield firsts[i];
        checked += lasts[i] - firsts[i] + 1n;
      }
    }
    if (checked !== BigInt(this.count)) throw new Error(`the files hold ${checked} of ${this.count} IDs`);
  }

  private addRun(first: bigint, last: bigint) {
    this.count += Number(last - first) + 1;
    for (let from = first; from <= last; from = (from | PAGE_MASK) + 1n) {
      const pageEnd = from | PAGE_MASK;
      const file = this.files[Number(pageEnd % FILES)];
      file.buffer[file.used++] = from;
      file.buffer[file.used++] = last < pageEnd ? last : pageEnd;
      if (file.used === BUFFERED_NUMBERS) this.flush(file);
    }
  }

  private flush(file: IdLog['files'][number]) {
    appendFileSync(file.path, file.buffer.subarray(0, file.used));
    file.used = 0;
  }
}
