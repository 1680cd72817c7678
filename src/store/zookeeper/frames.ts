const LENGTH_BYTES = 4;
/** This is far above any real reply, and far below the length that another protocol's greeting would be read as. */
const MAX_FRAME_BYTES = 64 * 2 ** 20;

/** Cuts a byte stream into ZooKeeper's frames: a 32-bit length, then that many bytes. */
export class FrameReader {
  private rest: Buffer = Buffer.alloc(0);

  get midFrame(): boolean {
    return this.rest.length > 0;
  }

  /** The frames that `chunk` completes, each with its length in front. */
  *read(chunk: Buffer): Generator<Buffer> {
    this.rest = this.midFrame ? Buffer.concat([this.rest, chunk]) : chunk;
    while (this.rest.length >= LENGTH_BYTES) {
      const frameBytes = LENGTH_BYTES + this.rest.readUInt32BE(0);
      if (frameBytes > MAX_FRAME_BYTES) throw new Error("not ZooKeeper's protocol");
      if (frameBytes > this.rest.length) return;
      const frame = this.rest.subarray(0, frameBytes);
      this.rest = this.rest.subarray(frameBytes);
      yield frame;
    }
  }
}
