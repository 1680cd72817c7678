import { type ChildProcess, execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onCleanUp, run, spawnTethered } from '../../support/process';
import { type Image, openDirectory } from './image';

const IS_ROOT = process.getuid?.() === 0;

/** Gives each host name a loopback address of its own, so that containers keep their ports. */
export class Network {
  readonly hosts = new Map<string, string>();
  private readonly prefix = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
  private count = 0;

  add(name: string) {
    const address = `${this.prefix}.${++this.count}`;
    this.hosts.set(name, address);
    return address;
  }

  /** Fails on a name that nobody has, rather than look it up. */
  resolve(text: string) {
    return text.replace(/(?<=^|[,=])[a-z][\w.-]*(?=:\d{4}\b)/gm, (name) => {
      if (!this.hosts.has(name)) throw new Error(`no container is called ${name}`);
      return this.hosts.get(name) as string;
    });
  }
}

export interface ContainerOptions {
  image: Image;
  network: Network;
  address: string;
  /** UID:GID. */
  user: string;
  command: string[];
  env: Record<string, string>;
  /** Where empty volumes are mounted. */
  volumes: string[];
  /** Read-only files, by path. */
  files: Record<string, string>;
}

/** A process with a container's user, environment, files and address, as far as that goes without an engine. */
export class Container {
  log = '';
  exited: Promise<number | null> = Promise.resolve(null);
  readonly address: string;
  private readonly root = openDirectory();
  private child?: ChildProcess;

  constructor(private readonly options: ContainerOptions) {
    this.address = options.address;
    for (const path of options.volumes) this.emptyVolume(path);
    for (const [path, text] of Object.entries(options.files)) this.write(path, text);
    onCleanUp(() => this.signal('SIGKILL'));
  }

  get pid() {
    return this.child?.pid;
  }

  get running() {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  /** Puts a new disk in its place. */
  emptyVolume(path: string) {
    const { image, user } = this.options;
    const directory = join(this.root, path);
    rmSync(directory, { recursive: true, force: true });
    mkdirSync(join(directory, 'lost+found'), { recursive: true, mode: 0o755 });
    // Docker gives a new volume the owner that the image has there, and Kubernetes the pod's group.
    const original = join(image.root, path);
    const owner = existsSync(original) ? `--reference=${original}` : user;
    if (IS_ROOT) execFileSync('chown', [owner, directory]);
    return this;
  }

  /** Replaces a read-only file with a variant of its first contents. */
  rewrite(path: string, change: (original: string) => string) {
    this.write(path, change(this.options.files[path]));
    return this;
  }

  private write(path: string, text: string) {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), this.translate(text));
  }

  start() {
    this.child = spawnTethered(this.wrap(this.options.command));
    for (const stream of [this.child.stdout, this.child.stderr])
      stream?.on('data', (text) => (this.log += text));
    this.exited = once(this.child, 'close').then(([code]) => code);
    return this;
  }

  signal(name: NodeJS.Signals) {
    this.child?.kill(name);
    return this.exited;
  }

  async restart() {
    await this.signal('SIGTERM');
    this.start();
  }

  exec(...command: string[]) {
    return run(this.wrap(command));
  }

  private wrap(command: string[]) {
    const { image, env, user } = this.options;
    const [uid, gid] = user.split(':');
    // The command line's default server is the container's own loopback.
    const settings = Object.entries({ IDMINT_SERVER: '127.0.0.1:7070', ...image.env, ...env });
    const variables = settings.map(
      ([name, value]) => `${name}=${name === 'PATH' ? value : this.translate(value)}`,
    );
    return [
      ...(IS_ROOT ? ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups', '--no-new-privs'] : []),
      ...['env', '-i', '-C', join(image.root, image.workdir)],
      ...variables,
      ...command.map((text) => this.translate(text)),
    ];
  }

  private translate(text: string) {
    const { network, volumes, files } = this.options;
    const mounted = (path: string) =>
      path in files || volumes.some((each) => `${path}/`.startsWith(`${each}/`));
    return network
      .resolve(text)
      .replace(/\b(0\.0\.0\.0|127\.0\.0\.1)\b/g, this.address)
      .replace(/(?<=[\s=]|^)\/[\w./-]+/g, (path) => (mounted(path) ? this.root + path : path));
  }
}
