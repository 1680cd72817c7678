import { type Client, createClient, type Exception } from 'node-zookeeper-client';
import { messageOf } from '../../base/errors';
import { StoreError } from '../store';
import { FrameReader } from './frames';
import type { Server } from './server-name';

/** How long a server may leave every open call unanswered before its link counts as dead. */
export const SILENCE_LIMIT_MS = 2000;
const TICK_MS = 100;
const HEARTBEAT_MS = 500;
const LAST_REQUEST_NUMBER = 2 ** 31 - 1;
/** The request type of a delete. For this type, the library reads only the header of the reply. */
const HEADER_ONLY = 2;

export type Reply<T> = [error: Exception | null | undefined, value: T | undefined];

export interface ConnectionOptions {
  readonly server: Server;
  readonly auth: string | undefined;
  readonly sessionTimeoutMs: number;
  readonly handshakeLimitMs: number;
  /** Called once, before any open call's rejection is seen. */
  readonly onEnd: (reason: string) => void;
}

/**
 * One library client, one socket and one ZooKeeper session. Any fault ends all three for good,
 * so nothing is ever queued, retried or sent late, and the library's own reconnecting never runs.
 */
export class Connection {
  readonly server: string;
  private readonly client: Client;
  private readonly frames = new FrameReader();
  /** How to reject each call that awaits an answer. */
  private readonly openCalls = new Set<(error: StoreError) => void>();
  private readonly ticker = setInterval(() => this.tick(), TICK_MS);
  private state: 'opening' | 'open' | 'closing' | 'ended' = 'opening';
  /** Counted in ticks, not read from a clock, so that a stall of this process counts as one tick. */
  private silentMs = 0;
  private idleMs = 0;
  /** The reply that the library is handling. */
  private frame: Buffer = Buffer.alloc(0);

  constructor(private readonly options: ConnectionOptions) {
    this.server = options.server.label;
    // The library's parser breaks IPv6 addresses, so the real one goes in through `findNextServer`.
    this.client = createClient('unused', { sessionTimeout: options.sessionTimeoutMs, retries: 0 });
    const manager = this.client.connectionManager;
    const handleFrame = manager.onSocketData.bind(manager);
    manager.findNextServer = (dial) => dial(options.server.address);
    manager.onSocketData = (chunk) => this.receive(chunk, handleFrame);
    manager.onSocketError = (error) => this.end(error.code ?? error.message);
    manager.onSocketClosed = () => this.end('the connection was closed');
    // The library's own pings stop while watch events arrive, so `tick` sends the heartbeats instead.
    manager.onSocketTimeout = () => {};
    this.client.on('expired', () => this.end('the session was refused'));
    this.client.on('authenticationFailed', () => this.end('digest authentication was refused'));
    if (options.auth !== undefined) this.client.addAuthInfo('digest', Buffer.from(options.auth));
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  open(): Promise<void> {
    return this.track((answer) => {
      this.client.on('connected', () => {
        this.state = 'open';
        answer();
      });
      this.client.connect();
      clearTimeout(this.client.connectionManager.connectTimeoutHandler);
    });
  }

  /** Runs `send` at once or not at all. Rejects with `unavailable` if the connection ends before `answer`. */
  call<T>(send: (client: Client, answer: (value: T) => void) => void): Promise<T> {
    if (!this.isOpen) return Promise.reject(this.unavailable('the connection was closed'));
    return this.track((answer) => send(this.client, answer));
  }

  /** `call`, for a request that is encoded already. If `read` throws, the connection ends. */
  callEncoded<T>(request: Buffer, read: (reply: Buffer) => T): Promise<Reply<T>> {
    const header = { type: HEADER_ONLY, xid: 0 };
    const toBuffer = (): Buffer => {
      request.writeInt32BE(header.xid, 4);
      return request;
    };
    return this.call((client, answer) =>
      client.connectionManager.queue({ header, toBuffer }, (error) =>
        answer([error, error ? undefined : read(this.frame)]),
      ),
    );
  }

  /** Lets open calls finish, then ends the session; on a dead link, leaves the session to time out. */
  async close(): Promise<void> {
    if (!this.isOpen) return this.end('the connection was closed');
    this.state = 'closing';
    // The server answers by closing the socket, which rejects this call.
    await this.track(() => this.client.close()).catch(() => {});
  }

  end(reason: string): void {
    if (this.state === 'ended') return;
    this.state = 'ended';
    clearInterval(this.ticker);
    this.client.connectionManager.socket?.destroy();
    for (const reject of this.openCalls) reject(this.unavailable(reason));
    this.openCalls.clear();
    this.options.onEnd(reason);
  }

  private track<T>(send: (answer: (value: T) => void) => void): Promise<T> {
    const manager = this.client.connectionManager;
    // Request numbers only pair replies with requests, and the library throws past 32 bits.
    if (manager.xid >= LAST_REQUEST_NUMBER) manager.xid = 1;
    return new Promise((resolve, reject) => {
      this.openCalls.add(reject);
      try {
        send((value) => {
          this.openCalls.delete(reject);
          this.silentMs = 0;
          resolve(value);
        });
        this.idleMs = 0;
      } catch (error) {
        // The library may now await a reply to a request that it never wrote.
        this.end(messageOf(error));
      }
    });
  }

  /**
   * Passes frames to the library one by one, because it recurses if given several.
   * Its errors are caught, because they would end the process.
   */
  private receive(chunk: Buffer, handleFrame: (frame: Buffer) => void): void {
    try {
      for (const frame of this.frames.read(chunk)) {
        if (this.state === 'ended') return;
        this.frame = frame;
        handleFrame(frame);
      }
      // A long reply on its way is progress. Watch events are not: they come even if our requests are lost.
      if (this.frames.midFrame) this.silentMs = 0;
    } catch (error) {
      this.end(`unreadable reply (${messageOf(error)})`);
    }
  }

  private tick(): void {
    this.idleMs += TICK_MS;
    if (this.openCalls.size > 0) {
      const limitMs = this.state === 'opening' ? this.options.handshakeLimitMs : SILENCE_LIMIT_MS;
      this.silentMs += TICK_MS;
      if (this.silentMs >= limitMs) this.end(`no answer for ${limitMs} ms`);
    } else if (this.idleMs >= Math.min(HEARTBEAT_MS, this.client.getSessionTimeout() / 4)) {
      this.call((client, answer) => client.exists('/', undefined, answer)).catch(() => {});
    }
  }

  private unavailable(reason: string): StoreError {
    return new StoreError('unavailable', `ZooKeeper at ${this.server}: ${reason}`);
  }
}
