import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePorts } from './ports';
import { eventually } from './wait';
import { type ServerOptions, ZooKeeperServer } from './zookeeper-server';

export type { ZooKeeperServer };

export interface ZooKeeperOptions extends ServerOptions {
  /** The number of servers; 1 by default. */
  size?: number;
}

/** Starts real servers on loopback and resolves once all are serving. Sessions may last from 0.4 to 60 s. */
export async function startZooKeeper({ size = 1, ...options }: ZooKeeperOptions = {}): Promise<ZooKeeper> {
  const ports = await freePorts(size);
  const config = { ...options.config };
  for (let id = 1; size > 1 && id <= size; id++) {
    config[`server.${id}`] = ['127.0.0.1', ...(await freePorts(2))].join(':');
  }
  const zookeeper = new ZooKeeper(ports, { ...options, config });
  try {
    await zookeeper.start();
  } catch (error) {
    await zookeeper.close();
    throw error;
  }
  return zookeeper;
}

/** Each method acts on all servers; `servers` has the same for one. */
export class ZooKeeper {
  readonly servers: ZooKeeperServer[];
  private readonly sweeper: ChildProcess;
  private readonly swept: Promise<unknown>;

  constructor(ports: number[], options: ServerOptions) {
    const directory = mkdtempSync(join(tmpdir(), 'idmint-zookeeper-'));
    // Deletes the directory when its input closes, as it does however this process ends.
    const sweep = 'read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }';
    this.sweeper = spawn('sh', ['-c', sweep, directory], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    this.swept = once(this.sweeper, 'exit');
    this.servers = ports.map(
      (port, index) => new ZooKeeperServer(index + 1, port, join(directory, `${index + 1}`), options),
    );
  }

  /** `root` is empty or starts with "/". */
  connectString(root = '') {
    return this.servers.map((server) => server.address).join(',') + root;
  }

  /** Starts the servers that are down, and resolves once all are serving. */
  async start() {
    await Promise.all(this.servers.map((server) => server.start()));
    await this.ready();
  }

  /** Resolves once every server that is neither down nor paused is serving. */
  async ready() {
    const serving = async () => (await Promise.all(this.awake().map((each) => each.mode()))).every(Boolean);
    await eventually(serving, { timeoutMs: 30_000 });
  }

  /** Waits for a leader among the servers that are neither down nor paused. A single server counts as one. */
  leader(): Promise<ZooKeeperServer> {
    return eventually(async () => {
      for (const server of this.awake()) {
        const mode = await server.mode();
        if (mode === 'leader' || mode === 'standalone') return server;
      }
      throw new Error('ZooKeeper has no leader');
    });
  }

  async stop() {
    await Promise.all(this.servers.map((server) => server.stop()));
  }

  async kill() {
    await Promise.all(this.servers.map((server) => server.kill()));
  }

  pause() {
    for (const server of this.servers) server.pause();
  }

  resume() {
    for (const server of this.servers) server.resume();
  }

  /** Kills the servers and deletes their data. Follow it with `start`. */
  async wipe() {
    await Promise.all(this.servers.map((server) => server.wipe()));
  }

  copyData() {
    return this.servers.map((server) => server.copyData());
  }

  /** Kills the servers and puts back what `copyData` saved. Follow it with `start`. */
  async restoreData(copies: string[]) {
    await Promise.all(this.servers.map((server, index) => server.restoreData(copies[index])));
  }

  /** Kills the servers and deletes all their files. */
  async close() {
    await this.kill();
    this.sweeper.stdin?.destroy();
    await this.swept;
  }

  private awake() {
    return this.servers.filter((server) => server.pid !== undefined && !server.paused);
  }
}
