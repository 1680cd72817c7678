import { allOf, andThen } from '../base/async';
import type { Batch } from '../base/batch';
import { IdmintError, toIdmintError } from '../base/errors';
import { MAX_NEXT_COUNT, MAX_SCOPE_BYTES, MIB } from '../base/limits';
import type { RateMeter } from '../base/rate-meter';
import type { DecodedId } from '../formats/decoded';
import type { Inspector } from '../monitoring/inspector';
import type { Method, Metrics } from '../monitoring/metrics';
import { type CurrentRequest, type IssueRequest, wantsRanges } from '../node/call-checks';
import type { IdNode } from '../node/id-node';
import type { OpenKeyspace, PrintGate } from '../node/open-keyspace';
import { MAX_CALLS_PER_MESSAGE } from '../protocol/exchange-messages';
import type { DiscoverResponse__Output } from '../protocol/generated/idmint/v1/DiscoverResponse';
import { type Access, authorize, type Caller, requireRight } from './access/access';
import type { RateLimit } from './access/rate-limit';
import { AnswerBudget, type Recipient, TEXT_BYTES } from './budgets/answer-budget';
import { CallBudget, REQUEST_BYTES, UNARY_CALL_BYTES } from './budgets/call-budget';

/** The bytes that one numeric ID takes until it is sent, in the heap and in buffers together. */
const NUMBER_BYTES = 16;
/** What each keyspace adds to a status, a list, a backup or an apply. */
export const KEYSPACE_BYTES = 1_024;

/**
 * The cost counted for an ID that is not printed yet.
 * It is not real memory: it bounds how many numbers are reserved long before they can be sent.
 */
const UNPRINTED_BYTES = 8;
/** What each call adds to the answer of a batch, beside its IDs. */
const BATCH_CALL_BYTES = 64;

/** Where a call's IDs come from. */
type Source = 'memory' | 'store' | 'owner';
export type CallOutcome = Batch | IdmintError;
export type Answer<T> = (error: IdmintError | undefined, value: T) => void;

/** What all listeners share: rights, the bounds on work in flight, the call itself, and its metrics. */
export class Gateway {
  readonly calls: CallBudget;
  /**
   * There is one budget for each source of IDs. So a call that is ready never waits behind a call that needs the store,
   * and two nodes that forward to each other cannot each wait for the other's room.
   */
  private readonly answers: Record<Source, AnswerBudget>;
  private readonly overviews: AnswerBudget;

  constructor(
    readonly node: IdNode,
    readonly inspector: Inspector,
    readonly access: Access,
    readonly metrics: Metrics,
  ) {
    const { clock } = node.env;
    this.calls = new CallBudget(clock);
    this.overviews = new AnswerBudget(clock, 48 * MIB);
    this.answers = {
      memory: new AnswerBudget(clock, 64 * MIB),
      store: new AnswerBudget(clock, 32 * MIB),
      owner: new AnswerBudget(clock, 32 * MIB),
    };
  }

  /**
   * Every call for IDs comes through here, so this is where the caller's rate is enforced and its IDs are counted.
   * @param recipient called only for an answer that is not small, and before this returns. A call in a batch has
   * none, because the batch has claimed its room.
   */
  issue(caller: Caller, request: IssueRequest, recipient?: () => Recipient): Batch | Promise<Batch> {
    const count = Math.max(1, request.count);
    const { limit, issued } = caller;
    admit(caller, request);
    limit?.take(count);
    let batch: Batch | Promise<Batch>;
    try {
      batch =
        !recipient || count * TEXT_BYTES <= REQUEST_BYTES || count > MAX_NEXT_COUNT || wantsRanges(request)
          ? this.node.minter.issue(request, caller.peer)
          : this.issueMany(caller, request, recipient);
    } catch (error) {
      limit?.giveBack(count);
      throw error;
    }
    if (!issued) return batch;
    if (batch instanceof Promise) countOnceIssued(batch, count, issued, limit);
    else issued.total += count;
    return batch;
  }

  private issueMany(
    caller: Caller,
    request: IssueRequest,
    recipient: () => Recipient,
  ): Batch | Promise<Batch> {
    const { keyspace, count, form = 'FORM_UNSPECIFIED' } = request;
    const { minter, registry } = this.node;
    const open = registry.keyspaces.get(keyspace);
    if (open?.rules.ranged && form !== 'FORM_UNSPECIFIED') return minter.issue(request, caller.peer);
    const to = recipient();
    if (!open) return minter.open(keyspace).then(() => this.issueMany(caller, request, () => to));
    const bytes = count * (to.asText && open.rules.numeric ? TEXT_BYTES : bytesPerId(open, request));
    const source = sourceOf(open, count, caller);
    if (source !== 'store')
      return this.answers[source].spend(bytes, to, () => minter.issue(request, caller.peer));
    // Numbers take little room until they are printed, so many more calls can share one write.
    const gate: PrintGate = (print) => this.answers.memory.spend(bytes, to, print, { refusable: false });
    return this.answers.store.spend(count * UNPRINTED_BYTES, to, () =>
      minter.issue(request, caller.peer, gate),
    );
  }

  /** Many calls with one answer, which has each call's IDs or its refusal. */
  issueAll(
    caller: Caller,
    requests: readonly IssueRequest[],
    recipient: Recipient,
  ): CallOutcome[] | Promise<CallOutcome[]> {
    const { registry } = this.node;
    const { clock } = this.node.env;
    const startMs = clock.monotonicMs();
    requireRight(caller, 'issue');
    let total = 0;
    let bytes = 0;
    let source: Source = 'memory';
    for (const request of requests) {
      const count = Math.max(1, request.count);
      const open = registry.keyspaces.get(request.keyspace);
      total += count;
      bytes += BATCH_CALL_BYTES + count * bytesPerId(open, request);
      const own = sourceOf(open, count, caller);
      if (source !== 'owner' && own !== 'memory') source = own;
    }
    if (requests.length > MAX_CALLS_PER_MESSAGE || total > MAX_NEXT_COUNT) {
      throw new IdmintError(
        'INVALID_COUNT',
        `this batch has ${requests.length} calls for ${total} IDs, but the limits are ${MAX_CALLS_PER_MESSAGE} calls and ${MAX_NEXT_COUNT} IDs; split it`,
      );
    }
    const refused = (thrown: unknown): IdmintError => {
      const error = this.explain('Batch', thrown);
      this.metrics.countError('Batch', error);
      return error;
    };
    // The metrics count each call of a batch as a request, like its refusals. `run` has counted the first.
    const measured = (outcomes: CallOutcome[]): CallOutcome[] => {
      this.metrics.observeMany('Batch', clock.monotonicMs() - startMs, Math.max(0, outcomes.length - 1));
      return outcomes;
    };
    const issueOne = (request: IssueRequest): CallOutcome | Promise<CallOutcome> => {
      try {
        const batch = this.issue(caller, request);
        return batch instanceof Promise ? batch.catch(refused) : batch;
      } catch (error) {
        return refused(error);
      }
    };
    // The batch claims its room once.
    // With a claim for each call, two batches could each hold a part of the room and wait for the rest.
    const outcomes = this.answers[source].spend(bytes, recipient, () =>
      andThen(allOf(requests.map(issueOne)), measured),
    );
    return outcomes instanceof Promise
      ? this.calls.hold(recipient.connection, requests.length * REQUEST_BYTES, outcomes)
      : outcomes;
  }

  /** Runs an admin call with a large answer, once there is room for it. By default it goes through all keyspaces. */
  async overview<T>(
    recipient: Recipient,
    work: () => Promise<T>,
    bytes = this.node.catalogue.size * KEYSPACE_BYTES,
  ): Promise<T> {
    return this.overviews.spend(UNARY_CALL_BYTES + bytes, recipient, work);
  }

  current(caller: Caller, request: CurrentRequest): Promise<Batch | undefined> {
    authorize(caller, 'issue', request.keyspace);
    return this.node.minter.current(request, caller.peer);
  }

  decode(caller: Caller, keyspace: string, id: string): Promise<DecodedId> {
    const admin = caller.rights.includes('admin');
    authorize(caller, admin ? 'admin' : 'issue', keyspace);
    return this.node.minter.decode(keyspace, id, admin);
  }

  async discover(caller: Caller, keyspace: string): Promise<DiscoverResponse__Output> {
    authorize(caller, 'issue', keyspace);
    const facts = await this.node.minter.discover(keyspace);
    return { ...facts, maxCount: Math.min(facts.maxCount, caller.limit?.perSecond ?? facts.maxCount) };
  }

  /**
   * Answers a unary or an HTTP call with the outcome of `work`, at once if that needs no waiting.
   * Without a method it is not measured.
   */
  run<T>(
    method: Method | undefined,
    connectionOf: () => unknown,
    work: () => T | Promise<T>,
    answer: Answer<T>,
  ): void {
    const { calls } = this;
    const counted = (): T | Promise<T> => {
      if (calls.crowded && !calls.hasRoom(connectionOf()))
        throw new IdmintError('BUSY', 'this node has too many calls under way; make fewer at once');
      const result = work();
      return result instanceof Promise ? calls.hold(connectionOf(), UNARY_CALL_BYTES, result) : result;
    };
    this.measure(method, counted, answer);
  }

  /** `run`, for a request that its stream has counted already. */
  measure<T>(method: Method | undefined, work: () => T | Promise<T>, answer: Answer<T>): void {
    const startMs = this.node.env.clock.monotonicMs();
    let result: T | Promise<T>;
    try {
      result = work();
    } catch (error) {
      this.refuse(method, startMs, error, answer);
      return;
    }
    if (result instanceof Promise) this.follow(method, startMs, result, answer);
    else this.finish(method, startMs, undefined, result, answer);
  }

  /** The rest of `measure`, for work that has begun. */
  follow<T>(method: Method | undefined, startMs: number, result: Promise<T>, answer: Answer<T>): void {
    result.then(
      (value) => this.finish(method, startMs, undefined, value, answer),
      (error: unknown) => this.refuse(method, startMs, error, answer),
    );
  }

  /** The rest of `measure`, for work that has thrown. */
  refuse<T>(method: Method | undefined, startMs: number, thrown: unknown, answer: Answer<T>): void {
    this.finish(method, startMs, this.explain(method, thrown), undefined as T, answer);
  }

  /** The error to answer with. It logs one that is idmint's own fault. */
  explain(method: Method | undefined, thrown: unknown): IdmintError {
    const error = toIdmintError(thrown);
    if (error.code === 'INTERNAL')
      this.node.env.log.error({ err: error.cause ?? error, method }, 'a call failed');
    return error;
  }

  private finish<T>(
    method: Method | undefined,
    startMs: number,
    error: IdmintError | undefined,
    value: T,
    answer: Answer<T>,
  ): void {
    answer(error, value);
    if (method) this.metrics.observe(method, this.node.env.clock.monotonicMs() - startMs, error);
  }
}

/** Checks the caller's rights, and names the caller for a receipt. Only a node that forwards may name another. */
function admit(caller: Caller, request: IssueRequest): void {
  authorize(caller, 'issue', request.keyspace);
  if (request.idempotencyKey !== undefined && !caller.peer) Object.assign(request, { caller: caller.label });
}

/** This is separate from `issue`, because a function that contains a closure allocates on every call. */
function countOnceIssued(batch: Promise<Batch>, count: number, issued: RateMeter, limit?: RateLimit): void {
  batch.then(
    () => {
      issued.total += count;
    },
    () => limit?.giveBack(count),
  );
}

/** A keyspace that is not open yet counts as text, because its IDs may be text. */
function bytesPerId(keyspace: OpenKeyspace | undefined, { scope = '' }: IssueRequest): number {
  return keyspace?.rules.numeric ? NUMBER_BYTES : TEXT_BYTES + Math.min(3 * scope.length, MAX_SCOPE_BYTES);
}

function sourceOf(keyspace: OpenKeyspace | undefined, count: number, { peer }: Caller): Source {
  if (keyspace && !keyspace.owned && !peer) return 'owner';
  return keyspace?.issuer.isReady(count) ? 'memory' : 'store';
}
