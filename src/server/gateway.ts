import type { DiscoverResponse__Output } from '../client/generated/idmint/v1/DiscoverResponse';
import { andThen } from '../core/async';
import type { Batch } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import { type IdmintError, toIdmintError } from '../core/errors';
import { MAX_NEXT_COUNT } from '../core/limits';
import { type Access, authorize, type Caller } from './access';
import { AnswerBudget, type Recipient } from './answer-budget';
import type { IdNode } from './id-node';
import type { Method, Metrics } from './metrics';
import type { IssueRequest } from './minter';

/** What an ID takes on its way out, in the heap and in buffers together. */
const NUMBER_BYTES = 16;
const TEXT_BYTES = 128;
/** Smaller answers are bounded by the limits on calls, and never wait behind large ones. */
const LARGE_BYTES = 64 * 1024;

export type Answer<T> = (error: IdmintError | undefined, value: T) => void;

/** What gRPC and HTTP share: rights, the call itself, and its metrics. */
export class Gateway {
  private readonly budget: AnswerBudget;

  constructor(
    readonly node: IdNode,
    readonly access: Access,
    readonly metrics: Metrics,
  ) {
    this.budget = new AnswerBudget(node.cluster.env.clock);
  }

  /** @param recipient called for a large answer only, and before this returns */
  issue(caller: Caller, request: IssueRequest, recipient: () => Recipient): Batch | Promise<Batch> {
    const { keyspace, count, form = 'FORM_UNSPECIFIED' } = request;
    const { minter, registry } = this.node;
    authorize(caller, 'issue', keyspace);
    const small = count * TEXT_BYTES <= LARGE_BYTES || form === 'FORM_RANGES';
    // A node that forwards has spent its own budget on the call; two could wait for each other.
    if (small || count > MAX_NEXT_COUNT || caller.peer) return minter.issue(request, caller.peer);
    const to = recipient();
    const traits = registry.keyspaces.get(keyspace)?.issuer.traits ?? minter.discover(keyspace);
    return andThen<{ ranged: boolean; maxId?: unknown }, Batch>(traits, ({ ranged, maxId }) => {
      const bytes = count * (maxId === undefined || to.asText ? TEXT_BYTES : NUMBER_BYTES);
      return bytes <= LARGE_BYTES || (ranged && form !== 'FORM_UNSPECIFIED')
        ? minter.issue(request)
        : this.budget.spend(bytes, to, () => minter.issue(request));
    });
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

  /** Answers with the outcome of `work`, at once if that needs no waiting. Without a method it is not measured. */
  run<T>(method: Method | undefined, work: () => T | Promise<T>, answer: Answer<T>): void {
    const startMs = this.node.cluster.env.clock.monotonicMs();
    let result: T | Promise<T>;
    try {
      result = work();
    } catch (error) {
      this.refuse(method, startMs, error, answer);
      return;
    }
    if (result instanceof Promise) {
      result.then(
        (value) => this.finish(method, startMs, undefined, value, answer),
        (error: unknown) => this.refuse(method, startMs, error, answer),
      );
    } else {
      this.finish(method, startMs, undefined, result, answer);
    }
  }

  private refuse<T>(method: Method | undefined, startMs: number, thrown: unknown, answer: Answer<T>): void {
    const error = toIdmintError(thrown);
    if (error.code === 'INTERNAL')
      this.node.cluster.env.log.error({ err: error.cause ?? error, method }, 'a call failed');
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
    if (method) this.metrics.observe(method, this.node.cluster.env.clock.monotonicMs() - startMs, error);
  }
}
