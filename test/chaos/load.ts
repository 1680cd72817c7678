import { randomInt } from 'node:crypto';
import { status } from '@grpc/grpc-js';
import { IdmintClient } from '../../dist/client';
import { onCleanUp } from '../support/process';
import { type PlainStub, plainStub } from '../support/stub';
import { delay } from '../support/wait';
import { type Answer, Audit } from './audit';
import { ExactLoad } from './exact-load';
import { GaplessLoad } from './gapless-load';
import type { Rig } from './rig';

interface Keyspace {
  name: string;
  /** A code is letters, then at most 18 digits. */
  spec: { kind: string; strict?: boolean; [setting: string]: unknown };
  /** In a call of `Next`, and of `Reserve` if that is called too. */
  most: number;
  mostReserved?: number;
}

export const SCOPED = 'scoped';

const KEYSPACES: Keyspace[] = [
  { name: 'snowflake', spec: { kind: 'snowflake' }, most: 1_000, mostReserved: 20_000 },
  // One worker ID for three nodes, so that two use the fallback counter.
  { name: 'fallback', spec: { kind: 'snowflake', layout: 'js-safe', workers: '0-1' }, most: 100 },
  { name: 'sequence', spec: { kind: 'sequence' }, most: 1_000, mostReserved: 30_000 },
  { name: 'spread-sequence', spec: { kind: 'sequence', spread: '2', step: '3' }, most: 100 },
  { name: 'scrambled-sequence', spec: { kind: 'sequence', scramble: true, max: '999999999999' }, most: 100 },
  { name: 'strict-sequence', spec: { kind: 'sequence', strict: true }, most: 100 },
  {
    name: 'serial-code',
    spec: { kind: 'code', template: 'P{time:yyMMddHHmmss}{infix:2}{serial:4}' },
    most: 20,
  },
  { name: 'daily-code', spec: { kind: 'code', template: 'INV{time:yyMMdd}{counter:12}' }, most: 100 },
  { name: 'strict-code', spec: { kind: 'code', template: 'R{counter:12}', strict: true }, most: 100 },
  { name: SCOPED, spec: { kind: 'sequence', scoped: true, strict: true }, most: 10 },
];

const SCOPES = 2_000;
const BUSY_SCOPES = 5;
/** Enough to have the log folded every few seconds. */
const SCOPED_CALLERS = 20;
const CLIENT_PAUSE_MS = 25;
const STUB_PAUSE_MS = 100;
const RECOVERY_LIMIT_MS = 60_000;
/** All that a fault may make idmint say. A freeze is fair only after a loss of ZooKeeper's data. */
const FAIR_REASONS =
  /^(STORE_UNAVAILABLE|NODE_UNREACHABLE|CLOCK_BEHIND|BUSY|STARTING|STOPPING|DEADLINE_EXCEEDED)$/;

type Call = (count: number) => Promise<void>;

/** Half of the calls meet in a few scopes, which tests their order. Long names make many pages. */
function pickScope({ spec }: Keyspace) {
  if (!spec.scoped) return {};
  const number = 1 + randomInt(randomInt(2) ? SCOPES : BUSY_SCOPES);
  return { number, scope: `${number}`.padEnd(100, '.') };
}

/** The client, and a plain stub for each node, all calling every keyspace without end. */
export class Load {
  readonly audits = KEYSPACES.map(({ name, spec }) => new Audit(name, spec.strict ?? false));
  readonly refusals = new Map<string, number>();
  /** The first message for each reason that no fault excuses. */
  readonly surprises = new Map<string, string>();
  readonly gapless: GaplessLoad;
  readonly exact: ExactLoad;
  private readonly client: IdmintClient;
  private readonly stubs: PlainStub[];
  private loops: Promise<void>[] = [];
  private stopped = false;
  /** A call that was sent after this time must not meet a freeze. */
  private thawedMs = 0;

  constructor(private readonly rig: Rig) {
    const servers = rig.members.map(({ front }) => front.address);
    this.client = new IdmintClient({ servers, timeoutMs: 5_000 });
    this.stubs = servers.map((address) => plainStub(address, { timeoutMs: 3_000 }));
    this.gapless = new GaplessLoad(this.client, servers, this.note);
    this.exact = new ExactLoad(this.client, this.note);
    onCleanUp(() => this.stop());
  }

  get issued() {
    return this.audits.reduce((sum, { log }) => sum + log.count, 0);
  }

  async start() {
    const specs = KEYSPACES.map(({ name, spec }) => ({ name, ...spec }));
    await this.rig.nodes[0].admin.call('ApplyKeyspaces', { specs });
    await this.gapless.start(this.rig.nodes[0].admin);
    await this.exact.start(this.rig.nodes[0].admin);
    this.loops = KEYSPACES.flatMap(({ name, spec, most, mostReserved }, index) => {
      const reserve: Call = (count) =>
        this.audits[index].check('client', count, async () => ({
          ranges: await this.client.reserve(name, count),
        }));
      return [
        ...Array.from({ length: spec.scoped ? SCOPED_CALLERS : 1 }, () =>
          this.repeat(this.byClient(index), most, CLIENT_PAUSE_MS),
        ),
        ...this.stubs.map((stub) => this.repeat(this.byStub(index, stub), most, STUB_PAUSE_MS)),
        ...(mostReserved ? [this.repeat(reserve, mostReserved, CLIENT_PAUSE_MS)] : []),
      ];
    });
  }

  /** How long from `sinceMs` until new calls for every keyspace have been served, on each route. */
  async timeUntilServed(sinceMs: number, leftOut?: number) {
    const serve = async (calls: Call[]) => {
      await Promise.all(calls.map((call) => this.untilServed(call)));
      return performance.now() - sinceMs;
    };
    const stubs = this.stubs.filter((_, member) => member !== leftOut);
    const [client, plain] = await Promise.all([
      serve(KEYSPACES.map((_, index) => this.byClient(index))),
      serve(KEYSPACES.flatMap((_, index) => stubs.map((stub) => this.byStub(index, stub)))),
    ]);
    return { client, stubs: plain };
  }

  /** Excuses freezes until `work` has ended. */
  async whileFrozen<T>(work: () => Promise<T>) {
    this.thawedMs = Number.POSITIVE_INFINITY;
    const result = await work();
    this.thawedMs = performance.now();
    return result;
  }

  async stop() {
    this.stopped = true;
    await Promise.all([...this.loops, this.gapless.stop(), this.exact.stop()]);
    this.client.close();
  }

  private byClient(index: number): Call {
    const { name, spec } = KEYSPACES[index];
    const method = spec.kind === 'code' ? 'nextManyText' : 'nextMany';
    return (count) => {
      const { number, scope } = pickScope(KEYSPACES[index]);
      const ask = async () => ({ ids: await this.client[method](name, count, { scope }) });
      return this.audits[index].check('client', count, ask, number);
    };
  }

  private byStub(index: number, stub: PlainStub): Call {
    const { name, spec } = KEYSPACES[index];
    return (count) => {
      const { number, scope } = pickScope(KEYSPACES[index]);
      const ask = async (): Promise<Answer> => {
        const { ids, textIds } = await stub.call('Next', { keyspace: name, count, scope });
        return { ids: spec.kind === 'code' ? textIds : ids.map(BigInt) };
      };
      return this.audits[index].check('stubs', count, ask, number);
    };
  }

  private async repeat(call: Call, most: number, pauseMs: number) {
    while (!this.stopped) {
      const sentMs = performance.now();
      await call(Math.ceil(Math.random() * most) || 1).catch((error) => this.note(error, sentMs));
      await delay(pauseMs);
    }
  }

  private async untilServed(call: Call) {
    const giveUpMs = performance.now() + RECOVERY_LIMIT_MS;
    for (;;) {
      const sentMs = performance.now();
      try {
        return await call(1);
      } catch (error) {
        this.note(error, sentMs);
        if (this.stopped || performance.now() > giveUpMs)
          throw new Error(`a keyspace stayed out of service: ${error}`);
        await delay(CLIENT_PAUSE_MS);
      }
    }
  }

  private readonly note = (error, sentMs: number) => {
    const reason = error.reason ?? error.metadata?.get('idmint-reason')[0];
    // Without a reason it comes from the stub's own transport.
    const transport = reason === undefined && error.code in status;
    const name = transport ? `gRPC ${status[error.code]}` : `${reason ?? error.name}`;
    this.refusals.set(name, (this.refusals.get(name) ?? 0) + 1);
    const isFair = transport || FAIR_REASONS.test(name) || (name === 'FROZEN' && sentMs < this.thawedMs);
    if (!isFair && !this.surprises.has(name)) this.surprises.set(name, `${error}`);
  };
}
