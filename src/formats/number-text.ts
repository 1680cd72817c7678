import type { Range } from '../base/batch';
import { IdmintError, invalidDefinition, quote } from '../base/errors';
import { MAX_TEXT_ID_BYTES } from '../base/limits';
import { type Alphabet, alphabetOf } from './alphabet';

export interface NumberTextSettings {
  readonly prefix?: string | undefined;
  readonly alphabet?: string | undefined;
}

/** Whether the keyspace's numbers are issued as text. */
export const isText = ({ prefix, alphabet }: NumberTextSettings): boolean =>
  prefix !== undefined || alphabet !== undefined;

/** Writes numbers after a prefix and at a fixed width, so that the order of the texts is that of the numbers. */
export class NumberText {
  readonly alphabet: Alphabet;
  private readonly prefix: string;
  private readonly width: number;

  constructor({ prefix = '', alphabet }: NumberTextSettings, highest: bigint) {
    this.prefix = prefix;
    this.alphabet = alphabetOf(alphabet);
    this.width = this.alphabet.widthOf(highest);
    if (!this.alphabet.isAscending) {
      const sorted = [...this.alphabet.characters].sort().join('');
      throw invalidDefinition(
        `the alphabet must be in ASCII order, so that the IDs sort by time; use ${sorted}`,
      );
    }
    if (prefix.length + this.width > MAX_TEXT_ID_BYTES)
      throw invalidDefinition(
        `an ID may have ${MAX_TEXT_ID_BYTES} bytes at most; use a shorter prefix or a longer alphabet`,
      );
  }

  write(number: bigint): string {
    return this.prefix + this.alphabet.writeBig(number, this.width);
  }

  /** The IDs of a range mostly differ in their last few characters alone, so the rest is written once. */
  writeRange({ first, count, step }: Range, ids: string[]): void {
    const { alphabet } = this;
    const lowWidth = Math.min(this.width, alphabet.widthOf(step * 1_000n), alphabet.exactWidth - 1);
    const lowSize = alphabet.sizeOf(lowWidth);
    for (let done = 0; done < count; ) {
      const id = first + BigInt(done) * step;
      const high = this.write(id).slice(0, -lowWidth);
      for (let low = Number(id % BigInt(lowSize)); done < count && low < lowSize; done++, low += Number(step))
        ids.push(high + alphabet.write(low, lowWidth));
    }
  }

  read(text: string): bigint {
    const { prefix, width } = this;
    const number =
      text.startsWith(prefix) && text.length === prefix.length + width
        ? this.alphabet.read(text.slice(prefix.length))
        : undefined;
    if (number !== undefined) return number;
    throw new IdmintError(
      'INVALID_ID',
      `${quote(text)} is not an ID of this keyspace, which look like ${this.write(0n)}`,
    );
  }
}
