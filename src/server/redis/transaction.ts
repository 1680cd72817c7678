import { IdmintError } from '../../base/errors';
import { MIB } from '../../base/limits';
import type { FairShare } from '../budgets/fair-share';
import { arrayHead, failure, OK, refusal, sizeOf, status, type Words } from './wire';

const MAX_COMMANDS = 10_000;
const MAX_BYTES = MIB;
/** The memory that a word takes beside its characters. */
const WORD_BYTES = 64;

const QUEUED = status('QUEUED');
const TOO_LONG = failure(`a transaction may have ${MAX_COMMANDS} commands and ${MAX_BYTES} bytes at most`);
const NO_ROOM = refusal(
  new IdmintError('BUSY', 'this node has too many open transactions; make them shorter, or fewer at once'),
);

/** MULTI and EXEC. Commands are only kept until EXEC, so a transaction that is given up draws nothing. */
export class Transaction {
  /** `running` lasts from EXEC until its last command is taken. */
  private state: 'none' | 'open' | 'spoiled' | 'running' = 'none';
  /** Oldest first while it is open, and newest first while it runs. */
  private commands: Words[] = [];
  private bytes = 0;

  /** @param room the node's memory for all transactions */
  constructor(private readonly room: FairShare) {}

  get isOpen(): boolean {
    return this.state === 'open' || this.state === 'spoiled';
  }

  begin(): string {
    if (this.isOpen) return failure('MULTI calls can not be nested');
    this.state = 'open';
    return OK;
  }

  queue(words: Words): string {
    if (this.state === 'spoiled') return QUEUED;
    const bytes = sizeOf(words);
    this.bytes += bytes;
    if (this.commands.length === MAX_COMMANDS || this.bytes > MAX_BYTES) return this.spoil(TOO_LONG);
    const memoryBytes = bytes + words.length * WORD_BYTES;
    if (!this.room.fits(this, memoryBytes)) return this.spoil(NO_ROOM);
    this.room.take(this, memoryBytes);
    this.commands.push(words);
    return QUEUED;
  }

  /** Returns the reply that refuses a command. If a transaction is open, it can no longer be executed. */
  spoil(reply: string): string {
    if (this.state !== 'open') return reply;
    this.forget();
    this.state = 'spoiled';
    return reply;
  }

  discard(): string {
    if (!this.isOpen) return failure('DISCARD without MULTI');
    this.forget();
    return OK;
  }

  /** Returns only the head of the reply. The replies of the commands follow it, and are its elements. */
  execute(): string {
    if (!this.isOpen) return failure('EXEC without MULTI');
    if (this.state === 'spoiled') {
      this.forget();
      return failure('Transaction discarded because of previous errors.', 'EXECABORT');
    }
    this.state = 'running';
    return arrayHead(this.commands.reverse().length);
  }

  /** The next command that EXEC has released. It must run before any further request is read. */
  next(): Words | undefined {
    if (this.state !== 'running') return undefined;
    const words = this.commands.pop();
    if (!words) this.forget();
    return words;
  }

  /** Drops the commands, and frees their room. */
  forget(): void {
    this.room.release(this, this.room.heldBy(this));
    this.state = 'none';
    this.commands = [];
    this.bytes = 0;
  }
}
