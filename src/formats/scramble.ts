import { type Cipher, createCipheriv } from 'node:crypto';

export const SCRAMBLE_KEY_BYTES = 16;
const BLOCK_BYTES = 16;
const TWEAK_BYTES = 8;
const ROUNDS = 10;
/**
 * FF1 is defined for domains of at least 100 values; its revision asks for a million, for secrecy.
 * Raising this would change the order of existing keyspaces, and so repeat their IDs.
 */
const MIN_BITS = 8;

/**
 * A keyed permutation of the integers below a bound: FF1 (NIST SP 800-38G) with AES-128, radix 2
 * and a 64-bit tweak, applied again to any result past the bound until it falls within (cycle walking).
 *
 * It works on many values at once, so that a round is one call into AES however many there are.
 */
export class Scrambler {
  private readonly aes: Cipher;
  private readonly leftBits: number;
  private readonly rightBits: number;
  /** The CBC-MAC of FF1's first block, which is the same in every round. */
  private readonly prefix: Buffer;

  constructor(
    keyHex: string,
    private readonly bound: bigint,
  ) {
    const bits = Math.max(MIN_BITS, (bound - 1n).toString(2).length);
    this.leftBits = bits >> 1;
    this.rightBits = bits - this.leftBits;
    this.aes = createCipheriv('aes-128-ecb', Buffer.from(keyHex, 'hex'), null).setAutoPadding(false);
    this.prefix = this.aes.update(
      Uint8Array.of(1, 2, 1, 0, 0, 2, ROUNDS, this.leftBits, 0, 0, 0, bits, 0, 0, 0, TWEAK_BYTES),
    );
  }

  /** Scrambles the values in place. Each tweak gives an unrelated permutation. */
  scramble(values: BigInt64Array, tweak: bigint): void {
    this.walk(values, tweak, false);
  }

  unscramble(value: bigint, tweak: bigint): bigint {
    const values = BigInt64Array.of(value);
    this.walk(values, tweak, true);
    return values[0] as bigint;
  }

  private walk(values: BigInt64Array, tweak: bigint, inverse: boolean): void {
    const shift = BigInt(this.rightBits);
    const mask = (1n << shift) - 1n;
    let pending = Array.from(values.keys());
    while (pending.length > 0) {
      const left = new Uint32Array(pending.length);
      const right = new Uint32Array(pending.length);
      pending.forEach((at, i) => {
        left[i] = Number((values[at] as bigint) >> shift);
        right[i] = Number((values[at] as bigint) & mask);
      });
      this.feistel(left, right, tweak, inverse);
      pending = pending.filter((at, i) => {
        const value = (BigInt(left[i] as number) << shift) | BigInt(right[i] as number);
        values[at] = value;
        return value >= this.bound;
      });
    }
  }

  private feistel(left: Uint32Array, right: Uint32Array, tweak: bigint, inverse: boolean): void {
    const { prefix } = this;
    const blocks = Buffer.allocUnsafe(left.length * BLOCK_BYTES);
    const first = Buffer.from(prefix);
    first.writeBigUInt64BE(prefix.readBigUInt64BE(0) ^ BigInt.asUintN(64, tweak));
    blocks.fill(first);
    const input = new DataView(blocks.buffer, blocks.byteOffset, blocks.length);
    // The block ends with the round's number, followed by one half of the value.
    const halfBytes = Math.ceil(this.rightBits / 8);
    for (let step = 0; step < ROUNDS; step++) {
      const round = inverse ? ROUNDS - 1 - step : step;
      const [source, target, bits] =
        round % 2 === 0 ? [right, left, this.leftBits] : [left, right, this.rightBits];
      const third = prefix.readInt32BE(8) ^ (halfBytes === 4 ? round : 0);
      const fourth = prefix.readInt32BE(12) ^ (halfBytes === 4 ? 0 : round << (8 * halfBytes));
      for (let i = 0; i < source.length; i++) {
        input.setInt32(i * BLOCK_BYTES + 8, third);
        input.setInt32(i * BLOCK_BYTES + 12, fourth ^ (source[i] as number));
      }
      const mixed = this.aes.update(blocks);
      const output = new DataView(mixed.buffer, mixed.byteOffset, mixed.length);
      const mask = 2 ** bits - 1;
      for (let i = 0; i < target.length; i++) {
        // FF1 adds the first eight bytes modulo 2^bits, so only the last four of them count.
        const addend = output.getInt32(i * BLOCK_BYTES + 4);
        target[i] = ((target[i] as number) + (inverse ? -addend : addend)) & mask;
      }
    }
  }
}
