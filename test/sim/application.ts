import type { BatchCursor } from '../../dist/base/batch';
import { type Call, mergeCalls } from '../../dist/client/merged-call';
import type { Callers } from './callers';
import type { Checker } from './checker';
import type { Cluster } from './cluster';
import type { Keyspace } from './keyspaces';

const MOST_CALLS_PER_KEYSPACE = 3;

/** A program with the TypeScript client. Its calls for all keyspaces go in one message, so their writes meet. */
export class Application {
  constructor(
    private readonly cluster: Cluster,
    private readonly checker: Checker,
    private readonly callers: Callers,
    private readonly keyspaces: readonly Keyspace[],
  ) {}

  sendMessage() {
    const { world } = this.cluster;
    const { dice } = world;
    const process = dice.pick(this.cluster.ready());
    if (!process) return;
    const calls = this.keyspaces.flatMap((keyspace) =>
      Array.from({ length: dice.between(0, Math.min(keyspace.most, MOST_CALLS_PER_KEYSPACE)) }, () =>
        this.callFor(keyspace),
      ),
    );
    for (const merged of mergeCalls(calls)) {
      const keyspace = this.keyspaces.find(({ spec }) => spec.name === merged.keyspace);
      this.callers.ask(process, keyspace, merged.count, (batch) => merged.receive(batch));
    }
  }

  private callFor(keyspace: Keyspace): Call {
    const { world } = this.cluster;
    const check = this.checker.begin(keyspace, 1);
    const call = {
      application: this,
      keyspace: keyspace.spec.name,
      form: 'FORM_COMPACT' as const,
      count: 1,
      settled: false,
      strict: true,
      alone: false,
      answer: (cursor: BatchCursor) => void check(cursor.take(1)),
      refuse() {},
    };
    // Its ID is then a surplus, which no later call may get.
    if (this.callers.faulty && world.dice.chance(0.1)) {
      world.fault('caller gives up', 'app');
      world.after(0, () => Object.assign(call, { settled: true }));
    }
    return call;
  }
}
