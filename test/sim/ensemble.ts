import {
  applyEach,
  conditionOf,
  type Entry,
  type Operation,
  type Outcome,
  type Store,
  StoreError,
} from '../../dist/store/store';
import { ANY_VERSION, skipAnyVersion } from '../../dist/store/versions';

interface Znode extends Entry {
  /** The session of an ephemeral one. */
  readonly owner?: object;
}

/** All that was ever at one path, so that a read can be answered as of an earlier transaction. */
interface Slot {
  readonly path: string;
  readonly parent?: Slot;
  readonly history: { readonly transaction: number; znode?: Znode }[];
  readonly children: Map<string, Slot>;
  /** The transaction of each sequential child. */
  sequences: number[];
}

/** ZooKeeper's records, quirks included: versions have 32 bits, and -1 as a condition matches any. */
export class Ensemble {
  /** The number of the newest transaction. */
  latest = 0;
  private readonly slots = new Map<string, Slot>();

  constructor(private readonly changed: (path: string) => void = () => {}) {
    this.slotOf('').history.push({ transaction: 0, znode: { data: '', version: 0 } });
  }

  read(path: string, asOf = this.latest) {
    return znodeOf(this.slots.get(path), asOf);
  }

  list(path: string, asOf = this.latest) {
    const names: string[] = [];
    for (const [name, slot] of this.slots.get(path)?.children ?? [])
      if (znodeOf(slot, asOf)) names.push(name);
    return names;
  }

  commit(asked: readonly Operation[], nowMs: number, session?: object): Outcome[] {
    const { operations, outcomesOf, indexOf } = skipAnyVersion(asked);
    const transaction = ++this.latest;
    const written: Slot[] = [];
    const touched = new Set<string>();
    const write = (slot: Slot, znode: Znode | undefined) => {
      if (!znode || !znodeOf(slot, transaction)) touched.add(slot.parent.path);
      slot.history.push({ transaction, znode });
      written.push(slot);
      touched.add(slot.path);
    };
    let outcomes: Outcome[];
    try {
      outcomes = applyEach(operations, (operation) => this.apply(operation, write, nowMs, session));
    } catch (error) {
      for (const slot of written) slot.history.pop();
      throw new StoreError(error.failure, error.message, indexOf(error.index));
    }
    for (const path of touched) this.changed(path);
    return outcomesOf(outcomes);
  }

  /** Removes a session's ephemeral records. */
  expire(session: object) {
    for (const { path } of this.slots.values()) {
      if (this.read(path)?.owner === session) this.commit([{ type: 'remove', path }], 0);
    }
  }

  /** Puts every record back as it was after a transaction; 0 wipes them. Returns the sessions that own some. */
  rollBack(transaction: number) {
    const owners = new Set<object>();
    this.latest++;
    for (const slot of this.slots.values()) {
      const znode = znodeOf(slot, transaction);
      if (znode?.owner) owners.add(znode.owner);
      slot.history.push({ transaction: this.latest, znode });
      slot.sequences = slot.sequences.filter((made) => made <= transaction);
    }
    return owners;
  }

  /** As if each record had been written billions of times. Only before anyone has read a version. */
  age(version: () => number) {
    for (const { history } of this.slots.values()) {
      const last = history.at(-1);
      if (last?.znode) last.znode = { ...last.znode, version: version() };
    }
  }

  /** A view without faults or delay: a data directory, or the store as `idmint init` sees it. */
  direct(nowMs: () => number): Store {
    return {
      session: 1,
      read: async (path) => this.read(path),
      list: async (path) => this.list(path),
      commit: async (operations) => this.commit(operations, nowMs()),
      onSessionChange() {},
      watch() {},
      async createRoot() {},
      async close() {},
    };
  }

  private apply(
    operation: Operation,
    write: (slot: Slot, znode: Znode | undefined) => void,
    nowMs: number,
    session: object | undefined,
  ): Outcome {
    const { path } = operation;
    if (operation.type === 'create') {
      const { data, mode } = operation;
      const parent = this.slotOf(path.slice(0, path.lastIndexOf('/')));
      if (!this.read(parent.path)) throw new StoreError('missing', `the parent of ${path} is missing`);
      const sequence = mode && parent.sequences.push(this.latest) - 1;
      const slot = this.slotOf(mode ? path + String(sequence).padStart(10, '0') : path);
      if (this.read(slot.path)) throw new StoreError('conflict', `${path} exists already`);
      // A directory that is made again counts from 0.
      slot.sequences = [];
      write(slot, { data, version: 0, owner: mode === 'ephemeral-sequential' ? session : undefined });
      return { path: slot.path, version: 0, sequence };
    }
    const znode = this.read(path);
    if (!znode) throw new StoreError('missing', `${path} is missing`);
    if (operation.type === 'remove') {
      if (this.list(path).length > 0) throw new StoreError('conflict', `${path} has children`);
      write(this.slotOf(path), undefined);
      return { path };
    }
    if (![ANY_VERSION, znode.version].includes(conditionOf(operation) ?? ANY_VERSION))
      throw new StoreError('conflict', `the version of ${path} has changed`);
    if (operation.type === 'check') return { path };
    const version = (znode.version + 1) | 0;
    write(this.slotOf(path), { ...znode, data: operation.data, version });
    return { path, version, modifiedMs: nowMs };
  }

  private slotOf(path: string): Slot {
    let slot = this.slots.get(path);
    if (!slot) {
      const cut = path.lastIndexOf('/');
      const parent = path ? this.slotOf(path.slice(0, cut)) : undefined;
      slot = { path, parent, history: [], children: new Map(), sequences: [] };
      parent?.children.set(path.slice(cut + 1), slot);
      this.slots.set(path, slot);
    }
    return slot;
  }
}

function znodeOf(slot: Slot | undefined, asOf: number) {
  return slot?.history.findLast(({ transaction }) => transaction <= asOf)?.znode;
}
