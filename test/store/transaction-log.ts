import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const FILE_HEADER_BYTES = 16;
/** A record is a 64-bit Adler-32, a 32-bit length, the transaction, and one closing byte. */
const RECORD_HEADER_BYTES = 12;

/** How far each counter lies past the end of the written data. A create has the open ACL in between. */
const OFFSETS = { version: 0, childrenMade: 28 };

/** In a stopped server's log, changes a counter in the transaction that wrote the data `marker`. */
export function patchCounter(
  directory: string,
  marker: string,
  counter: keyof typeof OFFSETS,
  value: number,
) {
  for (const name of readdirSync(directory).filter((each) => each.startsWith('log.'))) {
    const log = readFileSync(join(directory, name));
    for (let start = FILE_HEADER_BYTES; start + RECORD_HEADER_BYTES < log.length; ) {
      const length = log.readInt32BE(start + 8);
      if (length === 0) break;
      const transaction = log.subarray(start + RECORD_HEADER_BYTES, start + RECORD_HEADER_BYTES + length);
      const found = transaction.indexOf(marker);
      if (found >= 0) {
        transaction.writeInt32BE(value, found + marker.length + OFFSETS[counter]);
        log.writeUInt32BE(adler32(transaction), start + 4);
        writeFileSync(join(directory, name), log);
        return;
      }
      start += RECORD_HEADER_BYTES + length + 1;
    }
  }
  throw new Error(`no transaction wrote ${marker}`);
}

function adler32(bytes: Buffer) {
  let low = 1;
  let high = 0;
  for (const byte of bytes) {
    low = (low + byte) % 65_521;
    high = (high + low) % 65_521;
  }
  return high * 65_536 + low;
}
