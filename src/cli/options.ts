import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Command, Option } from 'commander';
import type { Address } from '../base/address';
import { about, IdmintError } from '../base/errors';
import type { ListenerOptions } from '../server/listeners';
import { parseConnectString } from '../store/zookeeper/connect-string';
import { address, LISTENER_OPTIONS } from './listener-options';
import type { OptionRow } from './option-row';
import { matching, numberFrom, yesOrNo } from './parsers';

export function variableOf({ flag }: OptionRow): string {
  return `IDMINT_${(flag.slice(2).split(' ')[0] as string).toUpperCase().replaceAll('-', '_')}`;
}

export function addOptions(command: Command, rows: readonly OptionRow[]): Command {
  for (const row of rows) {
    const { flag, help, fallback, parse, several } = row;
    const option = new Option(flag, help).env(variableOf(row));
    if (parse) option.argParser(parse);
    if (several) option.argParser(collect);
    if (option.isBoolean()) command.hook('preAction', () => readSwitch(command, option));
    if (fallback !== undefined) option.default(parse ? parse(fallback) : fallback, fallback);
    command.addOption(option);
  }
  return command;
}

/** Commander turns a switch on whenever its variable is set, even to "false". So this reads the variable's value. */
function readSwitch(command: Command, option: Option): void {
  const variable = option.envVar as string;
  if (command.getOptionValueSource(option.attributeName()) !== 'env') return;
  command.setOptionValue(
    option.attributeName(),
    about(variable, () => yesOrNo(process.env[variable] ?? '')),
  );
}

function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(/\s+/).filter(Boolean)];
}

function path(text: string): string {
  if (!/\n|-----BEGIN|token"?:/i.test(text)) return matching(/./, 'a path')(text);
  // Commander's own error would quote the text, which is probably the secret itself.
  throw new IdmintError(
    'INVALID_REQUEST',
    '--tokens and the TLS settings name files; they do not take their contents',
  );
}

export interface ZooKeeperFlags {
  readonly zookeeper?: string;
  readonly zookeeperAuth?: string;
  readonly sessionTimeout?: number;
}

export const ZOOKEEPER_OPTIONS: readonly OptionRow[] = [
  {
    flag: '--zookeeper <hosts[/root]>',
    help: 'ZooKeeper servers, with commas between; the root is /idmint unless given',
    // This does not use `forFlag`, because commander would quote the text, which may hold a password.
    parse: (text) => parseConnectString(text) && text,
  },
  {
    flag: '--zookeeper-auth <user:password>',
    help: "digest credentials; only this user can then read or write idmint's znodes",
  },
];

export const DATA_DIR_OPTION: OptionRow = {
  flag: '--data-dir <path>',
  help: "a standalone server's whole state, or a cluster node's journal (default: idmint in $XDG_STATE_HOME or ~/.local/state)",
  parse: path,
};

export function dataDirOf({ dataDir }: { readonly dataDir?: string }): string {
  return dataDir ?? join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'idmint');
}

export interface ServeOptions extends ZooKeeperFlags, ListenerOptions {
  readonly dataDir?: string;
  readonly standalone?: boolean;
  readonly ephemeral?: boolean;
  readonly keyspaces?: string;
  readonly name?: string;
  readonly advertise?: Address;
  readonly weight: number;
  readonly workerIds: number;
  readonly database?: readonly string[];
  readonly tokens?: string;
  readonly allowAnonymous?: boolean;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsCa?: string;
  readonly tlsClientCa?: string;
  readonly tlsServerName?: string;
  readonly drainDelay: number;
  readonly stopTimeout: number;
  readonly logLevel: string;
}

export const SERVE_OPTIONS: readonly OptionRow[] = [
  ...LISTENER_OPTIONS,
  DATA_DIR_OPTION,
  ...ZOOKEEPER_OPTIONS,
  {
    flag: '--session-timeout <seconds>',
    help: 'how long a node stays a member after ZooKeeper last heard from it',
    fallback: '10',
    parse: numberFrom(1, 300, false),
  },
  {
    flag: '--standalone',
    help: 'confirms that this is the only server; needed to listen beyond loopback without ZooKeeper',
  },
  {
    flag: '--ephemeral',
    help: 'for tests only: stores nothing, and REPEATS IDS after each start; only the flag is accepted, not the variable',
  },
  {
    flag: '--keyspaces <file>',
    help: 'YAML or JSON with keyspaces to create or update at the start, as "keyspace apply" does',
    parse: matching(/./, 'a path'),
  },
  {
    flag: '--name <name>',
    help: "the node's name, which decides the keyspaces that it owns; keep it across restarts (default: the machine's name and the port)",
    parse: matching(/^[\w.:-]{1,128}$/, '1 to 128 letters, digits, ".", ":", "_" and "-"'),
  },
  {
    flag: '--advertise <host:port>',
    help: "where other nodes and clients reach this one (default: --listen, with the machine's name for 0.0.0.0 and ::)",
    parse: address,
  },
  {
    flag: '--weight <number>',
    help: "the node's share of the keyspaces, relative to the other nodes",
    fallback: '1',
    parse: numberFrom(0.1, 16, false),
  },
  {
    flag: '--worker-ids <count>',
    help: 'how many worker IDs to hold in each Snowflake layout; two give twice as many IDs a second as one',
    fallback: '1',
    parse: numberFrom(1, 64),
  },
  {
    // It has no parser, because commander would quote the password in that parser's error.
    flag: '--database <name=url>',
    help: 'a postgres://, mysql:// or redis:// database that holds counters for sequences; repeat it, or put spaces between several',
    several: true,
  },
  {
    flag: '--tokens <file>',
    help: 'YAML or JSON that says who may do what; reloaded when it changes',
    parse: path,
  },
  { flag: '--allow-anonymous', help: 'lets anyone who can connect draw IDs' },
  {
    flag: '--tls-cert <file>',
    help: 'PEM certificate chain; turns on TLS for gRPC, HTTP and the Redis protocol',
    parse: path,
  },
  { flag: '--tls-key <file>', help: 'PEM private key', parse: path },
  {
    flag: '--tls-ca <file>',
    help: "the authority that signed the other nodes' certificates (default: --tls-client-ca, or else the authorities built into Node.js)",
    parse: path,
  },
  {
    flag: '--tls-client-ca <file>',
    help: 'turns on mutual TLS: clients need a certificate that this authority signed',
    parse: path,
  },
  {
    flag: '--tls-server-name <name>',
    help: "the name to expect in the other nodes' certificates (default: their advertised hosts)",
  },
  {
    flag: '--max-connection-age <seconds>',
    help: 'tell a gRPC client to reconnect after this time, so that it finds new nodes',
    fallback: '300',
    parse: numberFrom(1, 86_400, false),
  },
  {
    flag: '--drain-delay <seconds>',
    help: 'how long to go on serving after SIGTERM while saying "not ready", for balancers to notice',
    fallback: '0',
    parse: numberFrom(0, 300, false),
  },
  {
    flag: '--stop-timeout <seconds>',
    help: 'the time limit for finishing calls and giving back unused IDs, after the drain delay',
    fallback: '10',
    parse: numberFrom(1, 300, false),
  },
  {
    flag: '--log-level <level>',
    help: 'debug, info, warn or error',
    fallback: 'info',
    parse: (text) => matching(/^(debug|info|warn|error)$/, 'debug, info, warn or error')(text.toLowerCase()),
  },
];

export interface ClientFlags {
  readonly server: string;
  readonly token?: string;
  readonly tls?: boolean;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly serverName?: string;
  readonly timeout: number;
  readonly json?: boolean;
}

export const CLIENT_OPTIONS: readonly OptionRow[] = [
  {
    flag: '--server <host:port>',
    help: 'one or more nodes, with commas between',
    fallback: '127.0.0.1:7070',
  },
  { flag: '--token <token>', help: 'your token, if the server has --tokens' },
  {
    flag: '--tls',
    help: 'connect with TLS; implied by --ca, --cert and --server-name',
  },
  {
    flag: '--ca <file>',
    help: "the authority that signed the server's certificate (default: the authorities built into Node.js)",
    parse: path,
  },
  { flag: '--cert <file>', help: 'PEM certificate, for mutual TLS', parse: path },
  { flag: '--key <file>', help: 'PEM private key, for mutual TLS', parse: path },
  {
    flag: '--server-name <name>',
    help: "the name to expect in the server's certificate (default: its host)",
  },
  {
    flag: '--timeout <seconds>',
    help: 'the time limit for each call',
    fallback: '30',
    parse: numberFrom(0.1, 3_600, false),
  },
];
