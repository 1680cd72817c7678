const EXAMPLES = 5;

/** A line of the ledger. A jump has no key. */
export interface LedgerLine {
  id: string;
  idempotencyKey?: string;
}

/** Checks one series of a gapless sequence that starts at 1, from every answer that any caller saw. */
export class GaplessAudit {
  /** Answers to a key that had been answered before. */
  repeatedAnswers = 0;
  private readonly numbersOfKey = new Map<string, string>();
  private readonly keyOfNumber = new Map<number, string>();
  private readonly violations: string[] = [];

  constructor(readonly scope: string) {}

  get keys() {
    return this.numbersOfKey.size;
  }

  get numbers() {
    return this.keyOfNumber.size;
  }

  record(key: string, count: number, numbers: number[]) {
    const [earlier, given] = [this.numbersOfKey.get(key), numbers.join()];
    if (earlier === undefined) this.numbersOfKey.set(key, given);
    else this.repeatedAnswers++;
    if ((earlier ?? given) !== given) this.note(`the key ${key} got ${earlier}, and then ${given}`);
    if (new Set(numbers).size !== count) this.note(`the key ${key} asked for ${count} and got ${given}`);
    for (const number of numbers) {
      const holder = this.keyOfNumber.get(number) ?? key;
      if (holder !== key) this.note(`${number} went to both ${holder} and ${key}`);
      this.keyOfNumber.set(number, holder);
    }
  }

  /** Call this once every key has been answered. */
  close(current: number, ledger: LedgerLine[]) {
    if (this.numbers !== current)
      this.note(`callers hold ${this.numbers} numbers, but the last is ${current}`);
    if (ledger.length !== current) this.note(`the ledger has ${ledger.length} lines for ${current} numbers`);
    for (let number = 1; number <= current; number++) {
      const [key, line] = [this.keyOfNumber.get(number), ledger[number - 1]];
      if (key === undefined) this.note(`no caller got ${number}`);
      else if (line?.id !== `${number}` || line.idempotencyKey !== key)
        this.note(`${number} went to ${key}, but the ledger has ${line?.id} for ${line?.idempotencyKey}`);
    }
  }

  /** The first few. */
  findings() {
    return this.violations.map((text) => `gapless, ${this.scope}: ${text}`);
  }

  private note(violation: string) {
    if (this.violations.length < EXAMPLES) this.violations.push(violation);
  }
}
