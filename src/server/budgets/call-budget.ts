import type { Clock } from '../../base/environment';
import { MIB } from '../../base/limits';
import { FairShare } from './fair-share';

/** The bytes counted for a request on a stream, while the request or its small answer is waiting. */
export const REQUEST_BYTES = 1_024;
/** The bytes counted for a unary or an HTTP call, including all that the transport keeps for it. */
export const UNARY_CALL_BYTES = 8 * REQUEST_BYTES;
const NODE_BYTES = 64 * MIB;
const FLOOR_BYTES = 64 * REQUEST_BYTES;
/** Paused streams are limited, because gRPC decodes a whole frame of requests at once. Each may hold up to 1 MiB. */
const PAUSED_STREAMS = 256;

export interface PausedStream {
  readonly connection: unknown;
  /** Whether it must stay paused. */
  readonly full: boolean;
  resume(): void;
}

/** Bounds the calls that a node has read and not yet answered, and the streams that wait to be read. */
export class CallBudget {
  /** Open Redis transactions have room of their own, because a client may keep one open for ever. */
  readonly transactions = new FairShare(NODE_BYTES, FLOOR_BYTES);
  private readonly bytes = new FairShare(NODE_BYTES, FLOOR_BYTES);
  private readonly pauses = new FairShare(PAUSED_STREAMS, 1);
  /** The paused streams, and how much of `PAUSED_STREAMS` each one uses. */
  private readonly paused = new Map<PausedStream, number>();
  private wakeSet = false;

  constructor(private readonly clock: Clock) {}

  /** While this is false, every connection has room. */
  get crowded(): boolean {
    return this.bytes.crowded;
  }

  /** Whether the connection may begin another call, or another message of calls. */
  hasRoom(connection: unknown): boolean {
    return !this.crowded || this.bytes.fits(connection, REQUEST_BYTES);
  }

  take(connection: unknown, bytes: number): void {
    this.bytes.take(connection, bytes);
  }

  /** Counts the bytes until `work` has settled. */
  hold<T>(connection: unknown, bytes: number, work: Promise<T>): Promise<T> {
    const release = (): void => this.release(connection, bytes);
    this.take(connection, bytes);
    work.then(release, release);
    return work;
  }

  release(connection: unknown, bytes: number): void {
    this.bytes.release(connection, bytes);
    if (this.paused.size === 0 || this.wakeSet) return;
    this.wakeSet = true;
    this.clock.after(0, () => {
      this.wakeSet = false;
      for (const stream of [...this.paused.keys()]) {
        if (stream.full) continue;
        this.unpause(stream);
        stream.resume();
      }
    });
  }

  /**
   * Resumes the stream later, once it is no longer full. Returns false if no more streams can wait.
   * @param places less than 1 for a stream that holds less memory than a gRPC stream
   */
  pause(stream: PausedStream, places = 1): boolean {
    if (!this.pauses.fits(stream.connection, places)) return false;
    this.pauses.take(stream.connection, places);
    this.paused.set(stream, places);
    return true;
  }

  unpause(stream: PausedStream): void {
    const places = this.paused.get(stream);
    this.paused.delete(stream);
    if (places) this.pauses.release(stream.connection, places);
  }
}
