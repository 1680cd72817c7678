/** What the adapter uses of version 1.1.3, internals included. Check each against the source on an upgrade. */
declare module 'node-zookeeper-client' {
  import type { Socket } from 'node:net';

  export interface Exception {
    readonly code: number;
    readonly name: string;
  }

  export interface Stat {
    readonly version: number;
    /** Unix milliseconds, as 64 bits, big-endian. */
    readonly mtime: Buffer;
  }

  export interface Result {
    readonly path?: string;
    readonly stat?: Stat;
    readonly err?: number;
  }

  export interface AccessRule {
    readonly permission: number;
  }

  export type Callback<Values extends unknown[]> = (
    error: Exception | null | undefined,
    ...values: Partial<Values>
  ) => void;

  export interface Transaction {
    readonly ops: { version?: number }[];
    create(path: string, data: Buffer, rules: AccessRule[], mode: number): this;
    setData(path: string, data: Buffer): this;
    check(path: string): this;
    remove(path: string): this;
    commit(callback: Callback<[Result[]]>): void;
  }

  export interface ConnectionManager {
    readonly socket?: Socket;
    readonly connectTimeoutHandler?: NodeJS.Timeout;
    /** The number of the next request. */
    xid: number;
    findNextServer(dial: (server: { host: string; port: number }) => void): void;
    onSocketData(chunk: Buffer): void;
    onSocketError(error: NodeJS.ErrnoException): void;
    onSocketClosed(): void;
    onSocketTimeout(): void;
  }

  export interface Client {
    readonly connectionManager: ConnectionManager;
    on(event: 'connected' | 'expired' | 'authenticationFailed', listener: () => void): this;
    addAuthInfo(scheme: 'digest', credentials: Buffer): void;
    connect(): void;
    close(): void;
    getSessionTimeout(): number;
    getData(path: string, callback: Callback<[Buffer, Stat]>): void;
    getChildren(path: string, watcher: (() => void) | undefined, callback: Callback<[string[]]>): void;
    exists(path: string, watcher: (() => void) | undefined, callback: Callback<[Stat | null]>): void;
    transaction(): Transaction;
  }

  export function createClient(servers: string, options: { sessionTimeout: number; retries: 0 }): Client;

  export const ACL: Record<'OPEN_ACL_UNSAFE' | 'CREATOR_ALL_ACL', AccessRule[]>;
  export const CreateMode: Record<'PERSISTENT' | 'PERSISTENT_SEQUENTIAL' | 'EPHEMERAL_SEQUENTIAL', number>;
}
