import { conditionOf, type Operation } from '../store';

// ZooKeeper's `multi` on the wire. The library's own codec allocates 10 KB for each operation, which took half of a
// node's time under strict load, and it sends version 0 as "any version".

const MULTI = 14;
const TYPES = { create: 1, remove: 2, set: 5, check: 13 };
const FAILED = -1;
const MODES = { plain: 0, sequential: 2, 'ephemeral-sequential': 3 };
const ALL_PERMISSIONS = 31;
const NO_CONDITION = -1;
/** The bytes of the frame's length, the request's number and its type, and the end marker. */
const ENVELOPE_BYTES = 21;
/** The frame's length, the request's number, the transaction's number and an error code. */
const REPLY_HEADER_BYTES = 20;
/** Before each operation and each result: its type, whether it is the end, and an error code. */
const STEP_HEADER_BYTES = 9;
const STAT = { mtimeAt: 24, versionAt: 32, bytes: 68 };

/** The result of one operation. */
export interface MultiResult {
  /** Absent or 0 unless this operation failed, or one before it did. */
  readonly errorCode?: number;
  /** The path that a create made. */
  readonly path?: string;
  /** The version and the time that a set gave the record. */
  readonly version?: number;
  readonly modifiedMs?: number;
}

/** Writes one request. Its number, at byte 4, is left for the connection to fill in. */
export class MultiWriter {
  private readonly frame: Buffer;
  private at = 8;

  /**
   * @param mostBytes an upper bound on what the operations take
   * @param creatorOnly whether new znodes are for the session's user alone
   */
  constructor(
    mostBytes: number,
    private readonly creatorOnly: boolean,
  ) {
    this.frame = Buffer.allocUnsafe(ENVELOPE_BYTES + mostBytes);
    this.int(MULTI);
  }

  add(operation: Operation, absolutePath: string): void {
    this.stepHeader(TYPES[operation.type], false);
    this.text(absolutePath);
    if ('data' in operation) this.text(operation.data);
    if (operation.type !== 'create') {
      this.int(conditionOf(operation) ?? NO_CONDITION);
      return;
    }
    // A list of one access rule.
    this.int(1);
    this.int(ALL_PERMISSIONS);
    this.text(this.creatorOnly ? 'auth' : 'world');
    this.text(this.creatorOnly ? '' : 'anyone');
    this.int(MODES[operation.mode ?? 'plain']);
  }

  finish(): Buffer {
    this.stepHeader(-1, true);
    this.frame.writeInt32BE(this.at - 4, 0);
    return this.frame.subarray(0, this.at);
  }

  private stepHeader(type: number, end: boolean): void {
    this.int(type);
    this.frame[this.at++] = Number(end);
    this.int(-1);
  }

  private int(value: number): void {
    this.at = this.frame.writeInt32BE(value, this.at);
  }

  private text(value: string): void {
    const bytes = this.frame.write(value, this.at + 4);
    this.int(bytes);
    this.at += bytes;
  }
}

/** Throws if the frame is cut short, or holds something else. */
export function readMultiReply(frame: Buffer): MultiResult[] {
  const results: MultiResult[] = [];
  for (let at = REPLY_HEADER_BYTES; frame.readUInt8(at + 4) === 0; ) {
    const type = frame.readInt32BE(at);
    at += STEP_HEADER_BYTES;
    if (type === TYPES.set) {
      const modifiedMs =
        frame.readInt32BE(at + STAT.mtimeAt) * 2 ** 32 + frame.readUInt32BE(at + STAT.mtimeAt + 4);
      results.push({ version: frame.readInt32BE(at + STAT.versionAt), modifiedMs });
      at += STAT.bytes;
    } else if (type === TYPES.create) {
      const end = at + 4 + frame.readUInt32BE(at);
      results.push({ path: frame.toString('utf8', at + 4, end) });
      at = end;
    } else if (type === FAILED) {
      results.push({ errorCode: frame.readInt32BE(at) });
      at += 4;
    } else if (type === TYPES.check || type === TYPES.remove) {
      results.push({});
    } else {
      throw new Error(`a result has the unknown type ${type}`);
    }
  }
  return results;
}
