import { posix } from 'node:path';
import { checkedPath } from '../paths';
import { applyEach, conditionOf, type Entry, type Operation, type Outcome, StoreError } from '../store';

const SEQUENCE_DIGITS = 10;

export interface TreeRecord extends Entry {
  /** How many children were ever made. It is also the next sequential child's number. */
  readonly childrenMade: number;
  readonly ephemeral?: true;
}

/** Each touched path's new record; `undefined` for a removed one. */
export type Changes = Map<string, TreeRecord | undefined>;

/** The records in memory. A commit is planned first, and applied only once it is on disk. */
export class Tree {
  private readonly records = new Map<string, TreeRecord>();
  private readonly children = new Map<string, Set<string>>();

  get(path: string): TreeRecord | undefined {
    return this.records.get(checkedPath(path));
  }

  list(path: string): string[] {
    return [...(this.children.get(checkedPath(path)) ?? [])];
  }

  /** Changes nothing. Throws if any operation's condition fails. */
  plan(operations: readonly Operation[], nowMs: number): { changes: Changes; outcomes: Outcome[] } {
    const changes: Changes = new Map();
    const outcomes = applyEach(operations, (operation) =>
      operation.type === 'create' ? this.create(operation, changes) : this.change(operation, changes, nowMs),
    );
    return { changes, outcomes };
  }

  /** Returns the paths whose data or set of children changed. */
  apply(changes: Changes): Set<string> {
    const touched = new Set<string>();
    for (const [path, record] of changes) {
      const existed = this.records.has(path);
      if (record) this.records.set(path, record);
      else this.records.delete(path);
      touched.add(path);
      if (path === '/' || existed === (record !== undefined)) continue;

      const parent = posix.dirname(path);
      const names = this.children.get(parent) ?? new Set();
      if (record) names.add(posix.basename(path));
      else names.delete(posix.basename(path));
      if (names.size > 0) this.children.set(parent, names);
      else this.children.delete(parent);
      touched.add(parent);
    }
    return touched;
  }

  private create({ path: prefix, data, mode }: Operation & { type: 'create' }, changes: Changes): Outcome {
    let sequence = 0;
    if (checkedPath(prefix) !== '/') {
      const parentPath = posix.dirname(prefix);
      const parent = this.planned(parentPath, changes);
      if (!parent) throw new StoreError('missing', `the parent of ${prefix} is missing`);
      if (parent.ephemeral) throw new StoreError('conflict', `the parent of ${prefix} is ephemeral`);
      sequence = parent.childrenMade;
      changes.set(parentPath, { ...parent, childrenMade: sequence + 1 });
    }
    const path = mode ? prefix + String(sequence).padStart(SEQUENCE_DIGITS, '0') : prefix;
    if (this.planned(path, changes)) throw new StoreError('conflict', `${path} exists already`);
    const record = { data, version: 0, childrenMade: 0 };
    changes.set(path, mode === 'ephemeral-sequential' ? { ...record, ephemeral: true } : record);
    return mode ? { path, version: 0, sequence } : { path, version: 0 };
  }

  private change(
    operation: Exclude<Operation, { type: 'create' }>,
    changes: Changes,
    nowMs: number,
  ): Outcome {
    const { path } = operation;
    const record = this.planned(path, changes);
    if (!record) throw new StoreError('missing', `${path} is missing`);
    if (operation.type === 'remove') {
      const candidates = [...this.list(path).map((name) => posix.join(path, name)), ...changes.keys()];
      const isChild = (other: string): boolean => other !== path && posix.dirname(other) === path;
      if (candidates.some((other) => isChild(other) && this.planned(other, changes))) {
        throw new StoreError('conflict', `${path} has children`);
      }
      changes.set(path, undefined);
      return { path };
    }
    if ((conditionOf(operation) ?? record.version) !== record.version) {
      throw new StoreError('conflict', `the version of ${path} has changed`);
    }
    if (operation.type === 'check') return { path };
    const version = record.version + 1;
    changes.set(path, { ...record, data: operation.data, version });
    return { path, version, modifiedMs: nowMs };
  }

  private planned(path: string, changes: Changes): TreeRecord | undefined {
    return changes.has(path) ? changes.get(path) : this.get(path);
  }
}
