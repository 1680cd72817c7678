import type { MergedCall } from './merged-call';

interface Message {
  readonly firstNumber: number;
  /** A call's place is emptied once it is answered. */
  readonly calls: (MergedCall | undefined)[];
  unanswered: number;
}

/**
 * The calls of one stream that await an answer, by the numbers that the node knows them by.
 * With a `Map`, V8 would keep answered calls alive until its next full collection, which halves the speed.
 */
export class SentCalls {
  /** Oldest first. Each message has at least one unanswered call. */
  private messages: Message[] = [];
  private nextNumber = 0;

  get isEmpty(): boolean {
    return this.messages.length === 0;
  }

  /** Numbers the calls of one message. It keeps the array, so the caller must not use it again. */
  add(calls: MergedCall[]): void {
    this.messages.push({ firstNumber: this.nextNumber, calls, unanswered: calls.length });
    this.nextNumber += calls.length;
  }

  get(number: number): MergedCall | undefined {
    const message = this.messages[this.positionOf(number)];
    return message?.calls[number - message.firstNumber];
  }

  remove(number: number): void {
    const position = this.positionOf(number);
    const message = this.messages[position];
    if (!message?.calls[number - message.firstNumber]) return;
    message.calls[number - message.firstNumber] = undefined;
    if (--message.unanswered === 0) this.messages.splice(position, 1);
  }

  all(): MergedCall[] {
    return this.messages.flatMap(({ calls }) => calls.filter((call) => call !== undefined));
  }

  clear(): void {
    this.messages = [];
  }

  /** The position of the last message that begins at or before this number. */
  private positionOf(number: number): number {
    let low = 0;
    for (let high = this.messages.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      if ((this.messages[middle] as Message).firstNumber <= number) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}
