import type { NodeProcess } from '../support/nodes';
import { onCleanUp } from '../support/process';
import { plainStub } from '../support/stub';
import { delay, eventually } from '../support/wait';

const LONGEST_MS = 180_000;

/** One plain stub's calls to one keyspace, one after the other. */
interface Caller {
  node: NodeProcess;
  keyspace: string;
  ids: bigint[];
  answers: number;
  failures: string[];
}

/** Calls every keyspace on every node until it is stopped, and keeps all that comes back. */
export class Load {
  readonly callers: Caller[] = [];
  private readonly running: Promise<void>[] = [];
  private endMs = performance.now() + LONGEST_MS;

  constructor(
    nodes: NodeProcess[],
    private readonly keyspaces: string[],
    private readonly count = 3,
  ) {
    for (const node of nodes) this.add(node);
  }

  add(node: NodeProcess) {
    const stub = plainStub(node.address);
    for (const keyspace of this.keyspaces) {
      const caller = { node, keyspace, ids: [], answers: 0, failures: [] };
      this.callers.push(caller);
      this.running.push(this.call(caller, () => stub.next(keyspace, this.count)));
    }
    onCleanUp(() => this.stop());
  }

  /** Resolves once each caller at these nodes has had more answers. */
  async served(nodes: NodeProcess[], answers = 10) {
    const callers = this.callers.filter(({ node }) => nodes.includes(node));
    const goals = callers.map((caller) => caller.answers + answers);
    const starved = () =>
      callers
        .filter((caller, i) => caller.answers < goals[i])
        .map(({ node, keyspace, failures }) => `${keyspace} at ${node.name}: ${failures.at(-1)}`);
    await eventually(() => expect(starved()).toEqual([]), { timeoutMs: 30_000, intervalMs: 50 });
  }

  ids(keyspace: string, node?: NodeProcess) {
    return this.select(keyspace, node).flatMap(({ ids }) => ids);
  }

  /** Each different failure, once. */
  failures(keyspace?: string, node?: NodeProcess) {
    return [...new Set(this.select(keyspace, node).flatMap(({ failures }) => failures))];
  }

  /** By keyspace, so that a failed comparison shows where. */
  duplicates() {
    return this.keyspaces.flatMap((keyspace) =>
      repeatsIn(this.ids(keyspace)).map((id) => `${keyspace} ${id}`),
    );
  }

  async stop() {
    this.endMs = 0;
    await Promise.all(this.running);
  }

  private select(keyspace?: string, node?: NodeProcess) {
    return this.callers.filter(
      (each) => each.keyspace === (keyspace ?? each.keyspace) && each.node === (node ?? each.node),
    );
  }

  private async call(caller: Caller, next: () => Promise<bigint[]>) {
    while (performance.now() < this.endMs) {
      try {
        caller.ids.push(...(await next()));
        caller.answers++;
        await delay(10);
      } catch (error) {
        caller.failures.push((error as Error).message);
        await delay(50);
      }
    }
  }
}

/** The first few IDs that are there more than once, as text. */
export function repeatsIn(ids: bigint[]) {
  return descentsIn(sorted(ids));
}

/** The first few IDs that are no higher than the one before them, as text. */
export function descentsIn(ids: bigint[]) {
  return ids
    .filter((id, i) => i > 0 && id <= ids[i - 1])
    .slice(0, 10)
    .map(String);
}

/** The first few holes in what should be 1, 2, 3 and so on, in any order. */
export function gapsIn(ids: bigint[]) {
  return sorted(ids)
    .flatMap((id, i, all) => (id === (all[i - 1] ?? 0n) + 1n ? [] : `${all[i - 1] ?? 0} to ${id}`))
    .slice(0, 10);
}

function sorted(ids: bigint[]) {
  return [...BigInt64Array.from(ids).sort()];
}
