import { type Batch, BatchCursor, joinBatches, sizeOf } from '../base/batch';
import { IdmintError } from '../base/errors';
import { MAX_NEXT_COUNT } from '../base/limits';
import { type CallForm, type CallRequest, MAX_CALLS_PER_MESSAGE } from '../protocol/exchange-messages';

/** One caller's try at getting IDs from one node. It ends with one call of `answer` or of `refuse`. */
export interface Call extends CallRequest {
  /** Whether the caller has stopped waiting. */
  readonly settled: boolean;
  /** Whether the call must stay on the link's first connection, so that a strict keyspace's callers share a write. */
  readonly strict: boolean;
  /** Set once it may not be merged with other calls for the same keyspace. */
  alone: boolean;
  /** Takes exactly `count` IDs from the cursor. */
  answer(cursor: BatchCursor): void;
  refuse(error: IdmintError): void;
}

/**
 * Calls that want the same thing, sent as one.
 *
 * Strict order depends on two rules:
 * 1. It serves only callers who were waiting before it was sent.
 * 2. IDs that these callers do not take are dropped, never kept for a later caller.
 */
export class MergedCall implements CallRequest {
  readonly keyspace: string;
  readonly form: CallForm;
  readonly shardKey: string | undefined;
  readonly scope: string | undefined;
  readonly idempotencyKey: string | undefined;
  readonly date: string | undefined;
  readonly caller: string | undefined;
  readonly calls: Call[];
  count: number;
  private received = 0;
  private parts: Batch[] | undefined = undefined;

  constructor(call: Call) {
    this.keyspace = call.keyspace;
    this.form = call.form;
    this.shardKey = call.shardKey;
    this.scope = call.scope;
    this.idempotencyKey = call.idempotencyKey;
    this.date = call.date;
    this.caller = call.caller;
    this.count = call.count;
    this.calls = [call];
  }

  /** Adds the call if it wants the same kind of IDs, and the sum stays within what one call may ask for. */
  tryJoin(call: Call): boolean {
    const same =
      call.keyspace === this.keyspace &&
      call.form === this.form &&
      call.shardKey === this.shardKey &&
      call.scope === this.scope &&
      call.date === this.date;
    if (!same || this.count + call.count > MAX_NEXT_COUNT) return false;
    this.calls.push(call);
    this.count += call.count;
    return true;
  }

  /** Takes the next part of the answer. Once the answer is complete, it gives each call its IDs and returns true. */
  receive(part: Batch): boolean {
    this.received += sizeOf(part);
    if (this.parts || this.received < this.count) {
      this.parts ??= [];
      this.parts.push(part);
      if (this.received < this.count) return false;
    }
    if (this.received > this.count) {
      this.refuse(new IdmintError('INTERNAL', `the node sent ${this.received} IDs, not ${this.count}`));
      return true;
    }
    const cursor = new BatchCursor(this.parts ? joinBatches(this.parts) : part);
    for (const call of this.calls) if (!call.settled) call.answer(cursor);
    return true;
  }

  refuse(error: IdmintError): void {
    for (const call of this.calls) if (!call.settled) call.refuse(error);
  }
}

/** Takes as many calls from the front of `queue` as fit in one message. */
export function mergeCalls(queue: Call[]): MergedCall[] {
  const merged: MergedCall[] = [];
  const joinable = new Map<string, MergedCall>();
  let last: MergedCall | undefined;
  let taken = 0;
  for (; taken < queue.length && merged.length < MAX_CALLS_PER_MESSAGE; taken++) {
    const call = queue[taken] as Call;
    if (call.settled) continue;
    if (call.alone || call.idempotencyKey !== undefined) {
      merged.push(new MergedCall(call));
    } else if (!last?.tryJoin(call)) {
      // Two keyspaces may have the same scope. That only costs a merge, since `tryJoin` compares all fields.
      const key =
        call.scope ?? (call.shardKey === undefined ? call.keyspace : `${call.keyspace} ${call.shardKey}`);
      if (joinable.get(key)?.tryJoin(call)) continue;
      last = new MergedCall(call);
      joinable.set(key, last);
      merged.push(last);
    }
  }
  queue.splice(0, taken);
  return merged;
}
