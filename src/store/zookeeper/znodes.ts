import type { Exception, Stat } from 'node-zookeeper-client';
import { IdmintError } from '../../base/errors';
import { checkedPath, invalidPath } from '../paths';
import {
  conditionOf,
  type Entry,
  failedWith,
  OPERATION_BYTES,
  type Operation,
  type Outcome,
  StoreError,
  type StoreFailure,
} from '../store';
import { skipAnyVersion } from '../versions';
import type { Connection, Reply } from './connection';
import { type MultiResult, MultiWriter, readMultiReply } from './multi';

/** ZooKeeper's default `jute.maxbuffer`. It answers a longer request by closing the connection. */
const MAX_REQUEST_BYTES = 2 ** 20 - 1;
/** An upper bound on what a new record's access rule adds, beside the credentials. */
const ACCESS_RULE_BYTES = 64;
/** Once a parent's sequence reaches this number, ZooKeeper gives it as the suffix again and again. */
const STUCK_SEQUENCE = 2 ** 31 - 1;

const BAD_ARGUMENTS = -8;
const NO_NODE = -101;
const REFUSALS: Partial<Record<number, [StoreFailure, string]>> = {
  [NO_NODE]: ['missing', 'it or its parent is missing'],
  [-102]: ['denied', 'access is denied'],
  [-103]: ['conflict', 'its version has changed'],
  [-108]: ['conflict', 'its parent is ephemeral'],
  [-110]: ['conflict', 'it exists already'],
  [-111]: ['conflict', 'it has children'],
};

/** The records under one root, over one connection. Each method sends its first request before it returns. */
export class Znodes {
  /** `root` is empty for ZooKeeper's own root. With `auth`, only that user can access new znodes. */
  constructor(
    private readonly connection: Connection,
    private readonly root: string,
    private readonly auth: string | undefined,
  ) {}

  async read(path: string): Promise<Entry | undefined> {
    const absolute = this.absolute(path);
    const [error, entry] = await this.connection.call<Reply<Entry>>((client, answer) =>
      client.getData(absolute, (error, data, stat) =>
        answer([error, stat && { data: data?.toString() ?? '', version: stat.version }]),
      ),
    );
    if (error && error.code !== NO_NODE) throw this.refusal(error, absolute);
    return entry;
  }

  async list(path: string, watcher?: () => void): Promise<string[]> {
    const absolute = this.absolute(path);
    const [error, names] = await this.connection.call<Reply<string[]>>((client, answer) =>
      client.getChildren(absolute, watcher, (error, names) => answer([error, names])),
    );
    if (error && error.code !== NO_NODE) throw this.refusal(error, absolute);
    return names ?? [];
  }

  async exists(path: string, watcher?: () => void): Promise<boolean> {
    const absolute = this.absolute(path);
    const [error, stat] = await this.connection.call<Reply<Stat | null>>((client, answer) =>
      client.exists(absolute, watcher, (error, stat) => answer([error, stat])),
    );
    if (error) throw this.refusal(error, absolute);
    return Boolean(stat);
  }

  async commit(asked: readonly Operation[]): Promise<Outcome[]> {
    if (asked.length === 0) return this.barrier().then(() => []);
    const { operations, outcomesOf, indexOf } = skipAnyVersion(asked);
    const [error, results = []] = await this.connection.callEncoded(this.encode(operations), readMultiReply);
    if (error) throw this.refusal(error, this.absolute('/'));
    const failed = results.findIndex(({ errorCode }) => errorCode);
    if (failed >= 0) {
      const code = results[failed]?.errorCode as number;
      const path = this.absolute(operations[failed]?.path ?? '/');
      throw this.refusal({ code, name: `error ${code}` }, path, indexOf(failed));
    }
    if (results.length !== operations.length) throw this.drop('a reply did not match its request');
    return outcomesOf(operations.map((operation, index) => this.outcome(operation, results[index])));
  }

  /** Brings this server up to date. Even a multi that is refused has passed through the leader's log. */
  async barrier(): Promise<void> {
    try {
      await this.commit([{ type: 'check', path: '/' }]);
    } catch (error) {
      if (!failedWith(error, 'missing', 'denied')) throw error;
    }
  }

  async createRoot(): Promise<void> {
    // Look first: under a parent that is closed to this user, ZooKeeper denies a create even if the znode exists.
    if (this.root === '' || (await this.exists('/'))) return;
    // Parents may be shared with other applications, so they get no access rules.
    const parent = this.root.slice(0, this.root.lastIndexOf('/'));
    try {
      await new Znodes(this.connection, parent, undefined).createRoot();
    } catch (error) {
      // Newer servers deny even a read of a closed parent. The write below shows whether access is really missing.
      if (!failedWith(error, 'denied')) throw error;
    }
    try {
      await this.commit([{ type: 'create', path: '/', data: '' }]);
    } catch (error) {
      if (!failedWith(error, 'conflict')) throw error;
    }
  }

  private encode(operations: readonly Operation[]): Buffer {
    const paths = operations.map(({ path }) => this.absolute(path));
    const ruleBytes = ACCESS_RULE_BYTES + Buffer.byteLength(this.auth ?? '');
    let bytes = 0;
    for (const path of paths) bytes += OPERATION_BYTES + Buffer.byteLength(path);
    for (const operation of operations) {
      if ('data' in operation) bytes += Buffer.byteLength(operation.data);
      if (operation.type === 'create') bytes += ruleBytes;
      // NaN would be sent as 0 and a fraction would be rounded, which changes the condition.
      const version = conditionOf(operation) ?? 0;
      if (version !== (version | 0)) throw new StoreError('conflict', `no record has version ${version}`);
    }
    if (bytes > MAX_REQUEST_BYTES) {
      throw new IdmintError(
        'LIMIT_REACHED',
        `a write of about ${bytes} bytes is over ZooKeeper's limit of 1 MiB; nothing was sent`,
      );
    }
    const writer = new MultiWriter(bytes, this.auth !== undefined);
    for (const [i, operation] of operations.entries()) writer.add(operation, paths[i] as string);
    return writer.finish();
  }

  private outcome(operation: Operation, result: MultiResult | undefined): Outcome {
    const { path } = operation;
    if (operation.type === 'check' || operation.type === 'remove') return { path };
    if (operation.type === 'set' && result?.version !== undefined)
      return { path, version: result.version, modifiedMs: result.modifiedMs };
    if (operation.type === 'create' && result?.path) {
      if (operation.mode === undefined) return { path, version: 0 };
      // Cut the suffix by length, not by pattern: it may be negative, and the prefix may end in "-" or a digit.
      const suffix = result.path.slice(this.absolute(path).length);
      const created = { path: path + suffix, version: 0 };
      const sequence = Number.parseInt(suffix, 10);
      return sequence >= 0 && sequence < STUCK_SEQUENCE ? { ...created, sequence } : created;
    }
    throw this.drop('a reply did not match its request');
  }

  private absolute(path: string): string {
    if (path === '/') return this.root || '/';
    return this.root + checkedPath(path);
  }

  private refusal(error: Exception, absolute: string, index?: number): Error {
    if (error.code === BAD_ARGUMENTS) return invalidPath(absolute);
    const [failure, reason] = REFUSALS[error.code] ?? [];
    if (failure === undefined) return this.drop(error.name);
    const advice = failure === 'denied' ? '; the ZooKeeper user and password are wrong or missing' : '';
    return new StoreError(failure, `ZooKeeper refused ${absolute}: ${reason}${advice}`, index);
  }

  private drop(reason: string): StoreError {
    this.connection.end(reason);
    return new StoreError('unavailable', `ZooKeeper at ${this.connection.server}: ${reason}`);
  }
}
