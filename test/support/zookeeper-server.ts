import type { ChildProcess } from 'node:child_process';
import * as fs from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { spawnTethered } from './process';
import { eventually } from './wait';

export interface ServerOptions {
  /** Added to the JVM's environment. */
  env?: Record<string, string>;
  /** Lines of zoo.cfg, over the defaults. */
  config?: Record<string, string | number>;
  jvmFlags?: string[];
}

const DEBIAN_JARS = ['/usr/share/java/zookeeper.jar', '/usr/share/java/slf4j-simple.jar'];
const HOMEBREW_PREFIXES = ['/opt/homebrew', '/usr/local', '/home/linuxbrew/.linuxbrew'];
const JVM_FLAGS = [
  '-Xmx256m',
  '-XX:+UseSerialGC',
  '-XX:TieredStopAtLevel=1',
  '-XX:-UsePerfData',
  '-Dzookeeper.admin.enableServer=false',
  '-Dzookeeper.jmx.log4j.disable=true',
  '-Dzookeeper.preAllocSize=1024',
];
const CONFIG = {
  tickTime: 200,
  initLimit: 50,
  syncLimit: 10,
  maxSessionTimeout: 60_000,
  maxClientCnxns: 0,
  clientPortAddress: '127.0.0.1',
  '4lw.commands.whitelist': '*',
};

/** One real ZooKeeper process. It keeps its ports and data from one start to the next. */
export class ZooKeeperServer {
  readonly address: string;
  /** The snapshots and transaction logs. */
  readonly dataDirectory: string;
  readonly logFile: string;
  paused = false;
  private child?: ChildProcess;
  private exited: Promise<unknown> = Promise.resolve();
  private copies = 0;

  constructor(
    readonly id: number,
    readonly port: number,
    private readonly directory: string,
    /** Read at each start. */
    public options: ServerOptions,
  ) {
    this.address = `127.0.0.1:${port}`;
    this.dataDirectory = join(directory, 'version-2');
    this.logFile = join(directory, 'server.log');
    fs.mkdirSync(directory);
    fs.writeFileSync(join(directory, 'myid'), `${id}\n`);
  }

  /** `undefined` unless it is running. */
  get pid() {
    return this.child?.pid;
  }

  /** Resolves once it answers: a single server is then serving, but a member may still lack a quorum. */
  async start() {
    if (this.child) return;
    const { env = {}, config = {}, jvmFlags = [] } = this.options;
    const settings = { ...CONFIG, dataDir: this.directory, clientPort: this.port, ...config };
    const configFile = join(this.directory, 'zoo.cfg');
    fs.writeFileSync(configFile, `${assignments(settings).join('\n')}\n`);
    const { java, classPath } = findInstallation();
    const main = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';
    const command = [java, ...JVM_FLAGS, ...jvmFlags, '-cp', classPath, main, configFile];
    const log = fs.openSync(this.logFile, 'a');
    const child = spawnTethered(command, env, log);
    fs.closeSync(log);
    this.child = child;
    this.exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve)).then(() => {
      this.child = undefined;
      this.paused = false;
    });

    const expected = 'server.1' in config ? /./ : /^Mode: /m;
    const answered = await eventually(async () => !this.child || expected.test(await this.command('srvr')), {
      timeoutMs: 30_000,
    }).catch(() => false);
    if (answered && this.child) return;
    await this.kill();
    throw new Error(`ZooKeeper did not start:\n${fs.readFileSync(this.logFile, 'utf8').slice(-2000)}`);
  }

  async stop() {
    this.child?.kill('SIGTERM');
    this.resume();
    await this.exited;
  }

  async kill() {
    this.child?.kill('SIGKILL');
    await this.exited;
  }

  pause() {
    this.paused = this.child?.kill('SIGSTOP') ?? false;
  }

  resume() {
    this.child?.kill('SIGCONT');
    this.paused = false;
  }

  /** Kills it and deletes its data. */
  async wipe() {
    await this.kill();
    fs.rmSync(this.dataDirectory, { recursive: true, force: true });
  }

  /** Returns the copy's path. A running server's copy has every write confirmed before the call. */
  copyData() {
    const copy = join(this.directory, `copy-${++this.copies}`);
    fs.cpSync(this.dataDirectory, copy, { recursive: true });
    return copy;
  }

  /** Kills it and replaces its data. */
  async restoreData(copy: string) {
    await this.wipe();
    fs.cpSync(copy, this.dataDirectory, { recursive: true });
  }

  /** `leader`, `follower` or `standalone`; `undefined` if it is not serving. */
  async mode() {
    return /^Mode: (\w+)/m.exec(await this.command('srvr'))?.[1];
  }

  /** The answer to a four-letter command; empty if none comes. */
  command(word: string) {
    return new Promise<string>((resolve) => {
      let text = '';
      const socket = connect({ host: '127.0.0.1', port: this.port, timeout: 500 });
      socket.on('data', (chunk) => {
        text += chunk;
      });
      socket.on('timeout', () => socket.destroy());
      socket.on('error', () => {});
      socket.on('close', () => resolve(text));
      socket.write(word);
    });
  }
}

function assignments(values: object) {
  return Object.entries(values).map(([name, value]) => `${name}=${value}`);
}

function findInstallation() {
  const given = process.env.ZOOKEEPER_CLASSPATH;
  if (given) return { java: 'java', classPath: given };
  if (fs.existsSync(DEBIAN_JARS[0])) return { java: 'java', classPath: DEBIAN_JARS.join(':') };
  const prefix = HOMEBREW_PREFIXES.find((each) => fs.existsSync(`${each}/opt/zookeeper/libexec`));
  if (!prefix) {
    throw new Error('ZooKeeper is not installed; run scripts/ensure-zookeeper.sh or set ZOOKEEPER_CLASSPATH');
  }
  // Homebrew keeps its JDK off the PATH.
  const java = `${prefix}/opt/openjdk/bin/java`;
  const jars = `${prefix}/opt/zookeeper/libexec`;
  return { java: fs.existsSync(java) ? java : 'java', classPath: `${jars}/*:${jars}/lib/*` };
}
