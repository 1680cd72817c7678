import type { Store } from '../../dist/store/store';
import { directStore } from '../support/direct-store';
import { sweepAfter, WallClock } from '../support/libfaketime';
import { formed, idmintOk, type NodeProcess, newNode } from '../support/nodes';
import { onCleanUp } from '../support/process';
import { startProxy, type TcpProxy } from '../support/proxy';
import { eventually } from '../support/wait';
import { startZooKeeper, type ZooKeeper } from '../support/zookeeper';

const ROOT_PATH = '/idmint';

/** A node with a proxy on every link. It notes an exit that nobody asked for. */
export class Member {
  private wanted = false;

  constructor(
    readonly node: NodeProcess,
    readonly clock: WallClock,
    /** Clients and other nodes come through it. */
    readonly front: TcpProxy,
    readonly toZooKeeper: TcpProxy[],
    private readonly crashes: string[],
  ) {}

  async start() {
    const { node } = this;
    await node.start();
    sweepAfter(node);
    this.wanted = true;
    void node.exited.then((code) => {
      if (this.wanted) this.crashes.push(`${node.name} crashed with ${code}:\n${node.log.slice(-3_000)}`);
    });
  }

  async end(how: 'kill' | 'stop') {
    this.wanted = false;
    const code = await this.node[how]();
    if (how === 'stop' && code !== 0)
      this.crashes.push(`${this.node.name} stopped with ${code}:\n${this.node.log.slice(-3_000)}`);
  }
}

/** Three ZooKeeper servers and three nodes, all on loopback. */
export class Rig {
  readonly crashes: string[] = [];
  readonly members: Member[] = [];
  readonly zookeeperClocks = [new WallClock(), new WallClock(), new WallClock()];
  zookeeper!: ZooKeeper;
  store!: Store;
  /** The one clock that is wrong, if any. */
  wrongClock?: WallClock;

  get nodes() {
    return this.members.map(({ node }) => node);
  }

  async start() {
    const zookeeper = await startZooKeeper({ size: 3 });
    this.zookeeper = zookeeper;
    onCleanUp(() => zookeeper.close());
    await zookeeper.kill();
    zookeeper.servers.forEach((server, index) => {
      server.options = { ...server.options, env: this.zookeeperClocks[index].env };
    });
    await this.startZooKeeper();
    const connectString = zookeeper.connectString(ROOT_PATH);
    await idmintOk(['init', '--zookeeper', connectString]);
    this.store = await directStore(connectString);
    for (const name of ['node-a', 'node-b', 'node-c']) this.members.push(await this.newMember(name));
    await Promise.all(this.members.map((member) => member.start()));
    await formed(this.nodes);
    await this.proveClocks();
  }

  async startZooKeeper() {
    const down = this.zookeeper.servers.filter(({ pid }) => pid === undefined);
    await this.zookeeper.start();
    down.forEach(sweepAfter);
  }

  /** Sets the clock that was wrong right again: two that are wrong alike would be believed. */
  stepClock(clock: WallClock | undefined, offsetMs = 0) {
    this.wrongClock?.set(0);
    this.wrongClock = clock;
    clock?.set(offsetMs);
  }

  async leaderClock() {
    return this.zookeeperClocks[(await this.zookeeper.leader()).id - 1];
  }

  /** A preload that silently does nothing would make every clock fault a pretence. */
  private async proveClocks() {
    const [{ clock, node }] = this.members;
    const nodeMs = async () => Date.parse((await node.http('/healthz')).headers.get('date') ?? '');
    const storeMs = async () => {
      const { data = '', version = 0 } = (await this.store.read('/')) ?? {};
      return (await this.store.commit([{ type: 'set', path: '/', data, version }]))[0].modifiedMs ?? 0;
    };
    for (const [stepped, read] of [
      [clock, nodeMs],
      [await this.leaderClock(), storeMs],
    ] as const) {
      this.stepClock(stepped, 60_000);
      await eventually(async () => (await read()) > Date.now() + 30_000, { intervalMs: 200 });
    }
    this.stepClock(undefined);
  }

  private async newMember(name: string) {
    const proxyTo = async (port: number) => {
      const proxy = await startProxy(port);
      onCleanUp(() => proxy.close());
      return proxy;
    };
    const clock = new WallClock();
    const links = await Promise.all(this.zookeeper.servers.map(({ port }) => proxyTo(port)));
    const zookeeper = links.map(({ address }) => address).join() + ROOT_PATH;
    const node = await newNode({ name, zookeeper, env: clock.env });
    const front = await proxyTo(node.port);
    node.options.args = ['--advertise', front.address];
    return new Member(node, clock, front, links, this.crashes);
  }
}
