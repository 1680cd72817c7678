import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort } from './ports';
import { delay } from './wait';

export type Direction = 'requests' | 'replies';
const BOTH: Direction[] = ['requests', 'replies'];

/** A TCP proxy from one loopback port to another, with faults on demand. */
export async function startProxy(targetPort: number): Promise<TcpProxy> {
  const proxy = new TcpProxy(await freePort(), targetPort);
  await proxy.listen();
  return proxy;
}

export class TcpProxy {
  readonly address: string;
  /** Connections ever accepted, refused ones included. */
  accepted = 0;
  /** How long each reply is kept back. */
  delayMs = 0;
  private readonly server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => this.accept(near));
  private readonly sockets = new Set<Socket>();
  private readonly clients = new Set<Socket>();
  private readonly holding = new Set<Direction>();
  private held: (() => void)[] = [];
  private mode: 'pass' | 'refuse' | 'black-hole' = 'pass';
  private onNextReply?: (chunk: Buffer, client: Socket) => void;

  constructor(
    readonly port: number,
    /** Where new connections go. */
    public targetPort: number,
  ) {
    this.address = `127.0.0.1:${port}`;
  }

  /** Connections that their client has not closed yet. */
  get connections() {
    return this.clients.size;
  }

  async listen() {
    await once(this.server.listen(this.port, '127.0.0.1'), 'listening');
  }

  /** Closes every connection, and forgets what was held. New ones are accepted. */
  cut() {
    this.held = [];
    for (const socket of this.sockets) socket.destroy();
  }

  /** Closes only the clients' ends, so that held requests can still land after `release`. */
  cutClients() {
    for (const client of this.clients) client.destroy();
  }

  /** Closes every connection, and each new one until `release`. */
  refuse() {
    this.mode = 'refuse';
    this.cut();
  }

  /** Passes on the first half of the next reply, then closes that connection. */
  cutMidReply() {
    this.onNextReply = (chunk, client) =>
      client.end(chunk.subarray(0, chunk.length >> 1), () => client.destroy());
  }

  /** Sends what `rewrite` returns in place of the next reply. */
  rewriteReply(rewrite: (chunk: Buffer) => Buffer) {
    this.onNextReply = (chunk, client) => client.write(rewrite(chunk));
  }

  /** Discards all traffic, closes included. Connections that lost any are closed at `release`. */
  blackHole() {
    this.mode = 'black-hole';
  }

  /** Keeps traffic back, closes included, until `release`. */
  hold(direction?: Direction) {
    for (const each of direction ? [direction] : BOTH) this.holding.add(each);
  }

  /** Delivers what was held and ends every fault. */
  release() {
    this.mode = 'pass';
    this.onNextReply = undefined;
    this.holding.clear();
    const corked = [...this.sockets];
    for (const socket of corked) socket.cork();
    for (const deliver of this.held.splice(0)) deliver();
    for (const socket of corked) socket.uncork();
  }

  async close() {
    this.cut();
    await new Promise((resolve) => this.server.close(resolve));
  }

  private accept(near: Socket) {
    this.accepted++;
    if (this.mode === 'refuse') {
      near.destroy();
      return;
    }
    const far = connect({ host: '127.0.0.1', port: this.targetPort, allowHalfOpen: true, noDelay: true });
    this.clients.add(near);
    for (const event of ['end', 'close']) near.on(event, () => this.clients.delete(near));
    this.forward(near, far, 'requests');
    this.forward(far, near, 'replies');
  }

  private forward(from: Socket, to: Socket, direction: Direction) {
    let broken = false;
    let delayed: Promise<unknown> | undefined;
    const pass = (deliver: () => void) => {
      if (direction === 'requests' || (this.delayMs === 0 && !delayed)) return passNow(deliver);
      delayed = Promise.all([delayed, delay(this.delayMs)]).then(() => passNow(deliver));
    };
    const passNow = (deliver: () => void) => {
      if (broken) return;
      if (this.mode === 'black-hole') {
        // A stream with a gap in it is not something that TCP would ever deliver.
        broken = true;
        this.held.push(() => {
          from.destroy();
          to.destroy();
        });
      } else if (this.holding.has(direction)) this.held.push(deliver);
      else deliver();
    };
    this.sockets.add(from);
    from.on('error', () => {});
    from.on('data', (chunk: Buffer) =>
      pass(() => {
        const intercept = direction === 'replies' ? this.onNextReply : undefined;
        if (!to.writable) return;
        if (!intercept) return void to.write(chunk);
        this.onNextReply = undefined;
        intercept(chunk, to);
      }),
    );
    from.on('end', () => pass(() => to.end()));
    from.on('close', () => {
      this.sockets.delete(from);
      pass(() => to.end());
    });
  }
}
