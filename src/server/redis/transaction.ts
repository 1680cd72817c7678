import { MIB } from '../../base/limits';
import { arrayHead, failure, OK, sizeOf, status, type Words } from './wire';

const MAX_COMMANDS = 10_000;
const MAX_BYTES = MIB;

/** MULTI and EXEC. Commands are only kept until EXEC, so a transaction that is given up draws nothing. */
export class Transaction {
  /** Absent outside a transaction. */
  private queued?: Words[];
  private bytes = 0;
  private spoiled = false;
  /** The commands that EXEC has released and that have not run yet, newest first. */
  private released: Words[] = [];

  get isOpen(): boolean {
    return this.queued !== undefined;
  }

  begin(): string {
    if (this.queued) return failure('MULTI calls can not be nested');
    this.queued = [];
    this.bytes = 0;
    this.spoiled = false;
    return OK;
  }

  queue(words: Words): string {
    const queued = this.queued as Words[];
    this.bytes += sizeOf(words);
    if (queued.length === MAX_COMMANDS || this.bytes > MAX_BYTES)
      return this.spoil(
        failure(`a transaction may have ${MAX_COMMANDS} commands and ${MAX_BYTES} bytes at most`),
      );
    queued.push(words);
    return status('QUEUED');
  }

  /** Returns the reply that refuses a command. If a transaction is open, it can no longer be executed. */
  spoil(reply: string): string {
    this.spoiled = true;
    return reply;
  }

  discard(): string {
    if (!this.queued) return failure('DISCARD without MULTI');
    this.queued = undefined;
    return OK;
  }

  /** Returns only the head of the reply. The replies of the released commands follow it, and are its elements. */
  execute(): string {
    const { queued } = this;
    if (!queued) return failure('EXEC without MULTI');
    this.queued = undefined;
    if (this.spoiled) return failure('Transaction discarded because of previous errors.', 'EXECABORT');
    this.released = queued.reverse();
    return arrayHead(queued.length);
  }

  /** The next command that EXEC has released. It must run before any further request is read. */
  next(): Words | undefined {
    return this.released.pop();
  }
}
