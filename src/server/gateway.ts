import type { DiscoverResponse__Output } from '../client/generated/idmint/v1/DiscoverResponse';
import type { Batch } from '../core/batch';
import type { DecodedId } from '../core/decoded';
import { type IdmintError, toIdmintError } from '../core/errors';
import { type Access, authorize, type Caller } from './access';
import type { IdNode } from './id-node';
import type { Method, Metrics } from './metrics';
import type { IssueRequest } from './minter';

export type Answer<T> = (error: IdmintError | undefined, value: T) => void;

/** What gRPC and HTTP share: rights, the call itself, and its metrics. */
export class Gateway {
  constructor(
    readonly node: IdNode,
    readonly access: Access,
    readonly metrics: Metrics,
  ) {}

  issue(caller: Caller, request: IssueRequest): Batch | Promise<Batch> {
    authorize(caller, 'issue', request.keyspace);
    return this.node.minter.issue(request, caller.peer);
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
