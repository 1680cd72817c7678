import { IdmintError } from '../base/errors';

/**
 * Durable state with compare-and-set: a tree of small text records.
 * Paths start with "/" and are relative to the store's root, which is "/" itself.
 */
export interface Store {
  /**
   * 0 while there is no connection; otherwise a number that no earlier connection had.
   * Once it is set, reads reflect every write that was confirmed before the connection began.
   */
  readonly session: number;

  /** Calls `listener` after each change of `session`, to 0 as well. */
  onSessionChange(listener: () => void): void;

  /** May be stale, but never older than this session's last commit. Only a commit proves anything. */
  read(path: string): Promise<Entry | undefined>;

  /** The names of a record's children, in no order; none if the record is missing. As stale as `read`. */
  list(path: string): Promise<string[]>;

  /**
   * Applies all operations or none, and resolves with one outcome each once they are durable.
   * It is sent on the session that is current at the call, or not at all, and never sent twice.
   * A commit of checks alone is a barrier.
   */
  commit(operations: readonly Operation[]): Promise<Outcome[]>;

  /** A hint that the record's data or its set of children changed. Outlives sessions; may be missed. */
  watch(path: string, listener: () => void): void;

  /** Makes the root and its parents where they are missing. */
  createRoot(): Promise<void>;

  /** Ends the session, which removes its ephemeral records. Leaves no timer or socket behind. */
  close(): Promise<void>;
}

export interface Entry {
  readonly data: string;
  /** 0 at creation. It wraps, so compare it for equality only. */
  readonly version: number;
}

/** An upper bound on what the wire and a server's log add to an operation's path and data. */
export const OPERATION_BYTES = 40;

/** A sequential record's name is the given path plus a number that its parent never gives twice. */
export type CreateMode = 'sequential' | 'ephemeral-sequential';

export type Operation =
  | { readonly type: 'create'; readonly path: string; readonly data: string; readonly mode?: CreateMode }
  /** With the version `'any'`, it is conditional only on the record being there. */
  | { readonly type: 'set'; readonly path: string; readonly data: string; readonly version: number | 'any' }
  | { readonly type: 'check'; readonly path: string; readonly version?: number }
  | { readonly type: 'remove'; readonly path: string };

/** The version that the record must have, if the operation names one. */
export function conditionOf(operation: Operation): number | undefined {
  return 'version' in operation && operation.version !== 'any' ? operation.version : undefined;
}

export interface Outcome {
  /** The record's path; for a sequential one, with its number. */
  readonly path: string;
  /** After a `create` or a `set`: the record's version. */
  readonly version?: number;
  /** After a `set`: the store's clock at the write, in Unix milliseconds. */
  readonly modifiedMs?: number;
  /** After a sequential `create`: its number, from 0. Absent if the parent has run out of numbers. */
  readonly sequence?: number;
}

/**
 * - `conflict`: a version differed, a new record exists already, or a removed one has children.
 * - `missing`: a record, or a new record's parent, is not there.
 * - `denied`: the credentials do not allow it.
 * - `unavailable`: no answer. A commit may have landed, or may land later.
 *
 * After all but `unavailable`, nothing was written.
 */
export type StoreFailure = 'conflict' | 'missing' | 'denied' | 'unavailable';

export class StoreError extends IdmintError {
  override readonly name = 'StoreError';

  constructor(
    readonly failure: StoreFailure,
    message: string,
    /** In a commit that was refused: the position of the first operation that failed. */
    readonly index?: number,
  ) {
    super('STORE_UNAVAILABLE', message);
  }
}

export function failedWith(error: unknown, ...failures: StoreFailure[]): boolean {
  return error instanceof StoreError && failures.includes(error.failure);
}

/** `map` over a commit's operations. A `StoreError` that it throws names the operation's position. */
export function applyEach<T>(operations: readonly Operation[], apply: (operation: Operation) => T): T[] {
  return operations.map((operation, index) => {
    try {
      return apply(operation);
    } catch (error) {
      throw error instanceof StoreError ? new StoreError(error.failure, error.message, index) : error;
    }
  });
}
