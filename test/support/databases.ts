import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { createConnection } from 'mysql2/promise';
import { Client } from 'pg';
import type { Certificate } from './certificates';
import { freePort } from './ports';
import { onCleanUp, ROOT, run, spawnTethered, tempDirectory } from './process';
import { eventually } from './wait';

export const PASSWORD = 'open-sesame';
/** Where test/extended/databases/setup.sh puts MySQL 8.4 and Redis 6. */
const CONDA_BIN = join(ROOT, '.cache/databases/bin');
const NOBODY = 65_534;
const ROOT_USER = process.getuid?.() === 0;

/** One connection, as an application of the old kind would have. */
export interface Session {
  /** SQL, or a Redis command word by word. Resolves with the first value of the answer. */
  ask(...words: string[]): Promise<string | undefined>;
  close(): void;
}

/** A real database server on a loopback port, with its files in a temporary directory. */
export class DatabaseServer {
  private child?: ChildProcess;

  constructor(
    readonly port: number,
    /** For idmint, which may come in through a proxy's port. */
    readonly urlAt: (port: number) => string,
    private readonly command: string[],
    readonly connect: () => Promise<Session>,
    /** What the server has started beside itself. */
    private readonly helpers: (pid: number) => Promise<number[]> = async () => [],
  ) {
    onCleanUp(() => this.kill());
  }

  get url() {
    return this.urlAt(this.port);
  }

  async start() {
    let log = '';
    await eventually(
      async () => {
        // PostgreSQL does not start until all that is left of the last run has gone.
        if (!this.child) {
          const child = spawnTethered(this.command, { PATH: `${process.env.PATH}:/usr/sbin` });
          this.child = child.once('exit', () => (this.child = undefined));
          for (const stream of [child.stdout, child.stderr]) stream?.on('data', (text) => (log += text));
        }
        (await this.connect()).close();
      },
      { timeoutMs: 90_000, intervalMs: 200 },
    ).catch((error) => Promise.reject(new Error(`${error}\n${log}`)));
    return this;
  }

  async kill() {
    const { child } = this;
    if (!child?.pid) return;
    const helpers = await this.helpers(child.pid);
    child.kill('SIGKILL');
    const exited = once(child, 'exit');
    if (helpers.length > 0) await run(['sh', '-c', `kill -s KILL ${helpers.join(' ')}`]);
    await exited;
  }

  async ask(...words: string[]) {
    const session = await this.connect();
    try {
      return await session.ask(...words);
    } finally {
      session.close();
    }
  }
}

async function mustRun(command: string[]) {
  const { code, stdout, stderr } = await run(command, { cwd: '/', timeoutMs: 120_000 });
  if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}: ${stderr}${stdout}`);
  return stdout.trim();
}

const firstValue = (rows: unknown) => {
  const [value] = Array.isArray(rows) ? Object.values(rows[0] ?? {}) : [];
  return value === undefined ? undefined : String(value);
};

export async function startPostgres({ tls }: { tls?: Certificate } = {}) {
  const [directory, port] = [tempDirectory(), await freePort()];
  const places = '/usr/lib/postgresql/*/bin /opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin';
  const bin = await mustRun(['sh', '-c', `ls -d ${places} 2>/dev/null | tail -n 1`]);
  // It refuses to run as root.
  const asUser = ROOT_USER ? ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : [];
  if (ROOT_USER) chownSync(directory, NOBODY, NOBODY);
  const [data, passwordFile] = [join(directory, 'data'), join(directory, 'password')];
  writeFileSync(passwordFile, PASSWORD);
  const initFlags = ['--username=shop', `--pwfile=${passwordFile}`, '--auth=scram-sha-256', '--no-sync'];
  await mustRun([...asUser, join(bin, 'initdb'), ...initFlags, '--no-locale', '--encoding=UTF8', data]);
  const urlAt = (at: number) => `postgres://shop:${PASSWORD}@127.0.0.1:${at}/postgres`;
  const settings = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', 'shared_buffers=16MB'];
  if (tls) {
    for (const [name, text] of Object.entries({ 'server.crt': tls.cert, 'server.key': tls.key })) {
      writeFileSync(join(data, name), text, { mode: 0o600 });
      if (ROOT_USER) chownSync(join(data, name), NOBODY, NOBODY);
    }
    settings.push('ssl=on');
  }
  const command = [...asUser, join(bin, 'postgres'), '-D', data, '-p', `${port}`];
  const connect = async () => {
    const client = new Client(urlAt(port)).on('error', () => {});
    await client.connect();
    return {
      ask: async (sql: string) => firstValue([await client.query(sql)].flat().at(-1)?.rows),
      close: () => void client.end(),
    };
  };
  const children = async (pid: number) =>
    (await run(['pgrep', '-P', `${pid}`, 'postgres'])).stdout.split('\n').filter(Boolean).map(Number);
  return new DatabaseServer(
    port,
    urlAt,
    [...command, ...settings.map((each) => `--${each}`)],
    connect,
    children,
  ).start();
}

const mysqlFlags = (directory: string) => [
  '--no-defaults',
  `--datadir=${join(directory, 'data')}`,
  // A server that starts deletes the temporary tables that it finds, even another server's.
  `--tmpdir=${directory}`,
  '--innodb-buffer-pool-size=32M',
  ...(ROOT_USER ? ['--user=root'] : []),
];

export async function startMariaDb() {
  const directory = tempDirectory();
  const flags = [...mysqlFlags(directory), '--innodb-log-file-size=8M'];
  await mustRun(['mariadb-install-db', ...flags, '--skip-test-db']);
  return serveMySql(directory, ['mariadbd', ...flags]);
}

/** Without `tls` it has the self-signed certificate that MySQL makes for itself. */
export async function startMySql({ tls, clientsCa }: { tls?: Certificate; clientsCa?: Certificate } = {}) {
  const directory = tempDirectory();
  const program = [join(CONDA_BIN, 'mysqld'), ...mysqlFlags(directory), '--innodb-redo-log-capacity=8M'];
  await mustRun([...program, '--initialize-insecure']);
  return serveMySql(directory, [
    ...[...program, '--mysqlx=OFF', '--skip-log-bin'],
    ...(tls ? [`--ssl-cert=${tls.certFile}`, `--ssl-key=${tls.keyFile}`] : []),
    ...(clientsCa ? [`--ssl-ca=${clientsCa.certFile}`] : []),
  ]);
}

/** Not strict, and without autocommit unless a session asks for it: idmint must not lean on either default. */
async function serveMySql(directory: string, program: string[]) {
  const port = await freePort();
  const initFile = join(directory, 'init.sql');
  writeFileSync(
    initFile,
    `CREATE DATABASE IF NOT EXISTS shop;
    CREATE USER IF NOT EXISTS 'shop'@'127.0.0.1' IDENTIFIED BY '${PASSWORD}';
    GRANT ALL ON *.* TO 'shop'@'127.0.0.1' WITH GRANT OPTION;\n`,
  );
  const urlAt = (at: number) => `mysql://shop:${PASSWORD}@127.0.0.1:${at}/shop`;
  const command = [
    ...[...program, `--init-file=${initFile}`, `--socket=${join(directory, 'socket')}`],
    ...['--bind-address=127.0.0.1', `--port=${port}`, '--skip-name-resolve'],
    ...['--sql-mode=NO_BACKSLASH_ESCAPES', '--autocommit=0'],
  ];
  const connect = async () => {
    const options = { multipleStatements: true, supportBigNumbers: true, bigNumberStrings: true };
    const client = await createConnection({ uri: urlAt(port), allowPublicKeyRetrieval: true, ...options });
    client.on('error', () => {});
    await client.query('SET autocommit = 1');
    return {
      async ask(sql: string) {
        const [results] = await client.query(sql);
        return firstValue([results].flat().findLast(Array.isArray) ?? results);
      },
      close: () => client.destroy(),
    };
  };
  return new DatabaseServer(port, urlAt, command, connect).start();
}

export const REDIS_6 = join(CONDA_BIN, 'redis-server');

/** @param durable otherwise it comes back with what the last SAVE wrote, or empty */
export async function startRedis({ durable = true, program = 'redis-server', flags = [] as string[] } = {}) {
  const [directory, port] = [tempDirectory(), await freePort()];
  const urlAt = (at: number) => `redis://:${PASSWORD}@127.0.0.1:${at}`;
  const command = [
    ...[program, '--bind', '127.0.0.1', '--port', `${port}`, '--dir', directory],
    ...['--requirepass', PASSWORD, '--save', '', ...flags],
    ...(durable ? ['--appendonly', 'yes', '--appendfsync', 'always'] : []),
  ];
  const connect = async () => {
    const options = { lazyConnect: true, retryStrategy: null, disconnectTimeout: 0, stringNumbers: true };
    const client = new Redis(urlAt(port), options).on('error', () => {});
    await client.connect();
    return {
      ask: async (name: string, ...words: string[]) => (await client.call(name, ...words))?.toString(),
      close: () => client.disconnect(),
    };
  };
  return new DatabaseServer(port, urlAt, command, connect).start();
}
