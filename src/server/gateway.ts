import type { Batch } from '../base/batch';
import { IdmintError, toIdmintError } from '../base/errors';
import { MAX_NEXT_COUNT } from '../base/limits';
import type { DecodedId } from '../formats/decoded';
import type { Inspector } from '../monitoring/inspector';
import type { Method, Metrics } from '../monitoring/metrics';
import type { IdNode } from '../node/id-node';
import type { IssueRequest } from '../node/minter';
import type { DiscoverResponse__Output } from '../protocol/generated/idmint/v1/DiscoverResponse';
import { type Access, authorize, type Caller } from './access/access';
import { AnswerBudget, type Recipient, TEXT_BYTES } from './budgets/answer-budget';
import { CallBudget, REQUEST_BYTES, UNARY_CALL_BYTES } from './budgets/call-budget';

/** What a number takes on its way out, in the heap and in buffers together. */
const NUMBER_BYTES = 16;
/** What each keyspace adds to a status, a list, a backup or an apply. */
export const KEYSPACE_BYTES = 1_024;
const MIB = 2 ** 20;

export type Answer<T> = (error: IdmintError | undefined, value: T) => void;

/** What gRPC and HTTP share: rights, the bounds on work in flight, the call itself, and its metrics. */
export class Gateway {
  readonly calls: CallBudget;
  /**
   * By where the IDs come from. So a call that is ready never waits behind one that needs the store,
   * and two nodes that forward to each other cannot each wait for the other's room.
   */
  private readonly answers: Record<'memory' | 'store' | 'owner', AnswerBudget>;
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

  /** @param recipient called only for an answer that is not small, and before this returns */
  issue(caller: Caller, request: IssueRequest, recipient: () => Recipient): Batch | Promise<Batch> {
    const { keyspace, count, form = 'FORM_UNSPECIFIED' } = request;
    const { minter, registry } = this.node;
    authorize(caller, 'issue', keyspace);
    if (count * TEXT_BYTES <= REQUEST_BYTES || count > MAX_NEXT_COUNT || form === 'FORM_RANGES')
      return minter.issue(request, caller.peer);
    const open = registry.keyspaces.get(keyspace);
    const traits = open?.issuer.traits;
    if (traits?.ranged && form !== 'FORM_UNSPECIFIED') return minter.issue(request, caller.peer);
    const to = recipient();
    // A keyspace that is not open yet may be one of texts.
    const bytes = count * (traits?.maxId === undefined || to.asText ? TEXT_BYTES : NUMBER_BYTES);
    const forwards = open && !open.owned && !caller.peer;
    const source = forwards ? 'owner' : open?.issuer.isReady(count) ? 'memory' : 'store';
    return this.answers[source].spend(bytes, to, () => minter.issue(request, caller.peer));
  }

  /** Runs an admin call that goes through all keyspaces, once there is room for it. */
  async overview<T>(recipient: Recipient, work: () => Promise<T>): Promise<T> {
    return this.overviews.spend(
      UNARY_CALL_BYTES + this.node.catalogue.size * KEYSPACE_BYTES,
      recipient,
      work,
    );
  }

  decode(caller: Caller, keyspace: string, id: string): Promise<DecodedId> {
    const admin = caller.rights.includes('admin');
    authorize(caller, admin ? 'admin' : 'issue', keyspace);
    return this.node.minter.decode(keyspace, id, admin);
  }

  discover(caller: Caller, keyspace: string): Promise<DiscoverResponse__Output> {
    authorize(caller, 'issue', keyspace);
    return this.node.minter.discover(keyspace);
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
    const error = toIdmintError(thrown);
    if (error.code === 'INTERNAL')
      this.node.env.log.error({ err: error.cause ?? error, method }, 'a call failed');
    this.finish(method, startMs, error, undefined as T, answer);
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
