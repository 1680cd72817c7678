import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { AdminClient } from '../../dist/client/admin-client';
import { freePorts } from './ports';
import { onCleanUp, ROOT, type RunOptions, run, spawnTethered, tempDirectory } from './process';
import { quietEnv } from './quiet';
import { eventually } from './wait';
import { startZooKeeper, type ZooKeeper } from './zookeeper';

export const CLI = [process.execPath, join(ROOT, 'dist/cli/main.js')];
const MAX_LOG_CHARS = 1_000_000;

/** The tests start hundreds of processes, so these settings shorten each start. */
export const QUICK_START = {
  // Node 20 parses the machine's own authorities at each start, and no test needs them.
  NODE_EXTRA_CA_CERTS: '',
  // Node 22 and later keep compiled code there, and check it against the source.
  NODE_COMPILE_CACHE: join(ROOT, '.cache/compiled'),
};

/** Runs the built command line. */
export const idmint = (args: string[], options?: RunOptions) =>
  run([...CLI, ...args], { ...options, env: { ...QUICK_START, ...options?.env } });

/** `idmint`, for a command that must succeed. Resolves with its output. */
export async function idmintOk(args: string[], options?: RunOptions) {
  const { code, stdout, stderr } = await idmint(args, options);
  if (code !== 0) throw new Error(`idmint ${args.join(' ')} exited with ${code}: ${stderr}${stdout}`);
  return stdout.trim();
}

export interface NodeOptions {
  name?: string;
  /** A connect string; without it the node is standalone. */
  zookeeper?: string;
  /** More flags of `idmint serve`; they win over the defaults. */
  args?: string[];
  env?: Record<string, string>;
  dataDir?: string;
  /** Serves the Redis protocol too, on `redisPort`. */
  redis?: boolean;
  /** In place of `node dist/cli/main.js`. */
  command?: string[];
}

/** A real `idmint serve` process. It keeps its ports and data directory from one start to the next. */
export class NodeProcess {
  readonly address: string;
  readonly httpAddress: string;
  readonly admin: AdminClient;
  /** The end of all that it has printed. */
  log = '';
  /** Resolves with the exit code, or with the signal. */
  exited: Promise<number | string | null> = Promise.resolve(null);
  private child?: ChildProcess;

  constructor(
    readonly port: number,
    readonly httpPort: number,
    /** Read at each start. */
    public options: NodeOptions & { name: string; dataDir: string },
    readonly redisPort = 0,
  ) {
    this.address = `127.0.0.1:${port}`;
    this.httpAddress = `127.0.0.1:${httpPort}`;
    this.admin = new AdminClient({ servers: this.address });
    onCleanUp(() => this.kill());
  }

  get name() {
    return this.options.name;
  }

  /** `undefined` unless it is running. */
  get pid() {
    return this.child?.pid;
  }

  /** Resolves once it serves; rejects with its output if it exits instead. */
  async start() {
    const { name, dataDir, zookeeper, args = [], env, command = CLI } = this.options;
    const flags = [
      '--listen',
      this.address,
      '--http',
      this.httpAddress,
      '--data-dir',
      dataDir,
      '--name',
      name,
    ];
    if (this.redisPort) flags.push('--redis', `127.0.0.1:${this.redisPort}`);
    if (zookeeper) flags.push('--zookeeper', zookeeper, '--session-timeout', '3');
    const child = spawnTethered([...command, 'serve', ...flags, ...args], { ...QUICK_START, ...env });
    this.child = child;
    this.exited = new Promise((resolve) => {
      child.once('close', (code, signal) => {
        if (this.child === child) this.child = undefined;
        resolve(code ?? signal);
      });
    });
    let startup: string | undefined = '';
    await new Promise<void>((resolve, reject) => {
      const hear = (text: string) => {
        this.log = (this.log + text).slice(-MAX_LOG_CHARS);
        if (startup === undefined) return;
        startup += text;
        if (!startup.includes('"msg":"serving"')) return;
        startup = undefined;
        resolve();
      };
      for (const stream of [child.stdout, child.stderr]) stream?.setEncoding('utf8').on('data', hear);
      this.exited.then((code) => reject(new Error(`${name} exited with ${code}: ${startup}`)));
    });
    return this;
  }

  /** SIGTERM. Resolves with the exit code. */
  stop() {
    this.child?.kill('SIGTERM');
    return this.exited;
  }

  kill() {
    this.child?.kill('SIGKILL');
    return this.exited;
  }

  pause() {
    this.child?.kill('SIGSTOP');
  }

  resume() {
    this.child?.kill('SIGCONT');
  }

  http(path: string, init?: RequestInit) {
    return fetch(`http://${this.httpAddress}${path}`, init);
  }

  /** Runs a client command against this node, which must succeed. */
  cli(...args: string[]) {
    return idmintOk([...args, '--server', this.address]);
  }

  /** Takes the fields of `KeyspaceSpec` in proto/. */
  async create(name: string, spec: object) {
    await this.admin.call('CreateKeyspace', { spec: { name, ...spec } });
  }

  status() {
    return this.admin.call('GetStatus', {});
  }
}

let nodeCount = 0;

export async function newNode(options: NodeOptions = {}) {
  const [port, httpPort, redisPort] = await freePorts(options.redis ? 3 : 2);
  const settings = { name: `node-${++nodeCount}`, dataDir: tempDirectory(), ...options };
  return new NodeProcess(port, httpPort, settings, redisPort);
}

export async function startNode(options?: NodeOptions) {
  return (await newNode(options)).start();
}

/** Resolves once each of the nodes sees exactly these as members. */
export function formed(nodes: NodeProcess[]) {
  const names = nodes
    .map(({ name }) => name)
    .sort()
    .join();
  const agrees = async (node: NodeProcess) => {
    const { members } = await node.status();
    return (
      members.map(({ name }) => name).join() === names &&
      members.every(({ health }) => health?.storeConnected)
    );
  };
  return eventually(async () => (await Promise.all(nodes.map(agrees))).every(Boolean), {
    timeoutMs: 30_000,
    intervalMs: 100,
  });
}

/** The first owner of a keyspace that is not spread over all. */
export async function ownerOf(nodes: NodeProcess[], name: string) {
  const { keyspace } = await nodes[0].admin.call('GetKeyspace', { name });
  return nodes.find((node) => node.name === keyspace?.owners[0]) as NodeProcess;
}

let rootCount = 0;

/** What `idmint init` does, without the cost of a process. */
async function init(connectString: string) {
  // These are loaded late, because many files start no cluster.
  const { initCluster } = require('../../dist/node/init-cluster');
  const { openZooKeeper } = require('../../dist/cli/stores');
  const store = await openZooKeeper(quietEnv, { zookeeper: connectString });
  await initCluster(quietEnv, store).finally(() => store.close());
}

export interface ClusterOptions extends Pick<NodeOptions, 'args' | 'env' | 'command' | 'redis'> {
  size?: number;
  /** To share one between clusters, each of which gets its own root. By default a single server is started. */
  zookeeper?: ZooKeeper;
}

/** Makes a cluster, and starts nodes named node-a, node-b and so on. */
export async function startCluster({ size = 3, zookeeper: given, ...options }: ClusterOptions = {}) {
  const zookeeper = given ?? (await startZooKeeper());
  if (!given) onCleanUp(() => zookeeper.close());
  const root = `/idmint-${++rootCount}`;
  const connectString = zookeeper.connectString(root);
  await init(connectString);
  const names = Array.from({ length: size }, (_, i) => `node-${String.fromCharCode(97 + i)}`);
  const nodes = await Promise.all(
    names.map((name) => startNode({ ...options, name, zookeeper: connectString })),
  );
  await formed(nodes);
  return { zookeeper, root, connectString, nodes };
}
