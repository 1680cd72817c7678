import { onAbort } from '../base/abort';
import type { BatchCursor } from '../base/batch';
import { systemClock } from '../base/environment';
import { IdmintError, toIdmintError } from '../base/errors';
import { checkKeyspaceName } from '../formats/values';
import type { CallForm } from '../protocol/exchange-messages';
import { Deadlines, type Timed } from './deadlines';
import type { Link } from './link';
import type { Call } from './merged-call';
import { timedOut } from './retry';
import type { Route, Router } from './router';

/** This bounds the memory of a process that keeps calling during an outage. */
const MAX_PENDING = 1_000_000;
/** From this try on the delay stops growing, so the calls can share a timer. */
const LAST_DISTINCT_ATTEMPT = 8;

export type Extractor<T> = (cursor: BatchCursor, count: number) => T;

/** An application's call, through all its tries. */
class PendingCall implements Call, Timed<PendingCall> {
  settled = false;
  strict = true;
  alone = false;
  attempt = 0;
  deadlineMs = 0;
  /** The link and the route of the current try. */
  link: Link | undefined = undefined;
  route: Route | undefined = undefined;
  lastFailure: IdmintError | undefined = undefined;
  stopListening: (() => void) | undefined = undefined;
  previous: PendingCall | undefined = undefined;
  next: PendingCall | undefined = undefined;
  resolve!: (value: never) => void;
  reject!: (error: IdmintError) => void;

  constructor(
    private readonly dispatcher: Dispatcher,
    readonly keyspace: string,
    readonly form: CallForm,
    readonly count: number,
    readonly shardKey: string | undefined,
    readonly scope: string | undefined,
    readonly idempotencyKey: string | undefined,
    readonly date: string | undefined,
    readonly timeoutMs: number,
    readonly extract: Extractor<unknown>,
  ) {}

  adopt(resolve: (value: never) => void, reject: (error: IdmintError) => void): void {
    this.resolve = resolve;
    this.reject = reject;
  }

  answer(cursor: BatchCursor): void {
    this.dispatcher.answered(this, cursor);
  }

  refuse(error: IdmintError): void {
    this.dispatcher.refused(this, error);
  }
}

/** Manages each call for IDs: it passes the call to a node's link, retries it, and enforces its deadline. */
export class Dispatcher {
  private readonly pending = new Deadlines<PendingCall>((calls) => this.expire(calls));
  /** The calls that have no link yet, and wait until any node answers. */
  private unrouted: PendingCall[] = [];
  /** The calls that wait for their next try, by how many tries they have had. */
  private readonly resting = new Map<number, PendingCall[]>();

  constructor(private readonly router: Router) {}

  /** May throw as well as reject. */
  take<T>(
    keyspace: string,
    form: CallForm,
    count: number,
    extract: Extractor<T>,
    timeoutMs: number,
    signal?: AbortSignal,
    shardKey?: string,
    scope?: string,
    idempotencyKey?: string,
    date?: string,
  ): Promise<T> {
    const route = this.router.routeOf(keyspace);
    if (!route) checkKeyspaceName(keyspace);
    if (this.pending.size >= MAX_PENDING)
      throw new IdmintError(
        'BUSY',
        `this client already has ${MAX_PENDING} calls waiting; make fewer at once`,
      );
    const link = this.router.pick(route);
    const call = new PendingCall(
      this,
      keyspace,
      form,
      count,
      shardKey,
      scope,
      idempotencyKey,
      date,
      timeoutMs,
      extract,
    );
    const answer = new Promise<T>(call.adopt.bind(call));
    if (signal) this.abortWith(call, signal);
    this.pending.add(call);
    this.send(call, route, link);
    return answer;
  }

  failAll(error: IdmintError): void {
    for (const call of this.pending.all()) this.fail(call, error);
    this.pending.stop();
  }

  answered(call: PendingCall, cursor: BatchCursor): void {
    this.settle(call);
    try {
      call.resolve(call.extract(cursor, call.count) as never);
    } catch (error) {
      call.reject(toIdmintError(error));
    }
    this.router.refresh(call.keyspace, call.route, call.link as Link);
  }

  refused(call: PendingCall, error: IdmintError): void {
    const { router } = this;
    const { keyspace, link, route } = call;
    const failure = link ? router.blame(link, error, route) : error;
    // A node that cannot serve may still know who can.
    if (link && failure.code === 'UNAVAILABLE') router.refresh(keyspace, route, link);
    const delayMs = router.retryDelayMs(failure, call.attempt);
    if (delayMs === undefined) {
      this.fail(call, failure);
      return;
    }
    call.lastFailure = failure;
    this.rest(call, Math.min(call.attempt++, LAST_DISTINCT_ATTEMPT), delayMs);
  }

  private send(call: PendingCall, route: Route | undefined, link: Link | undefined): void {
    call.route = route;
    call.link = link;
    call.strict = route === undefined || route.strict;
    if (link) link.send(call);
    else if (this.unrouted.push(call) === 1) this.search();
  }

  private search(): void {
    const waiting = (): PendingCall[] => this.unrouted.splice(0).filter(({ settled }) => !settled);
    this.router.search().then(
      (link) => {
        for (const call of waiting()) this.send(call, call.route, link);
      },
      (error: unknown) => {
        const failure = toIdmintError(error);
        for (const call of waiting()) this.refused(call, failure);
      },
    );
  }

  private rest(call: PendingCall, attempt: number, delayMs: number): void {
    const { resting, router } = this;
    if (resting.get(attempt)?.push(call)) return;
    const calls = [call];
    resting.set(attempt, calls);
    const tryAgain = (): void => {
      resting.delete(attempt);
      for (const each of calls.filter(({ settled }) => !settled)) {
        const route = router.routeOf(each.keyspace);
        this.send(each, route, router.pick(route));
      }
    };
    systemClock.after(delayMs, tryAgain, true);
  }

  private expire(calls: readonly PendingCall[]): void {
    let error: IdmintError | undefined;
    for (const call of calls) {
      if (!error || error.cause !== call.lastFailure) error = timedOut(call.lastFailure);
      this.fail(call, error);
    }
  }

  /** This is separate from `take`, so that a call without a signal allocates no closure. */
  private abortWith(call: PendingCall, signal: AbortSignal): void {
    call.stopListening = onAbort(signal, (error) => this.fail(call, error));
  }

  private fail(call: PendingCall, error: IdmintError): void {
    this.settle(call);
    call.reject(error);
  }

  private settle(call: PendingCall): void {
    call.settled = true;
    call.stopListening?.();
    this.pending.remove(call);
  }
}
