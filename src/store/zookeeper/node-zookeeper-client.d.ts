/**
 * The parts of version 1.1.3 that the adapter uses, internals included. Check each against the source on an upgrade.
 */
declare module 'node-zookeeper-client' {
  import type { Socket } from 'node:net';

  export interface Exception {
    readonly code: number;
    readonly name: string;
  }

  export interface Stat {
    readonly version: number;
  }

  export type Callback<Values extends unknown[]> = (
    error: Exception | null | undefined,
    ...values: Partial<Values>
  ) => void;

  export interface Request {
    /** The library sets `xid` before it calls `toBuffer`, and reads the reply as `type` says. */
    readonly header: { readonly type: number; xid: number };
    toBuffer(): Buffer;
  }

  export interface ConnectionManager {
    readonly socket?: Socket;
    readonly connectTimeoutHandler?: NodeJS.Timeout;
    /** The number of the next request. */
    xid: number;
    queue(request: Request, callback: Callback<[]>): void;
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
  }

  export function createClient(servers: string, options: { sessionTimeout: number; retries: 0 }): Client;
}
