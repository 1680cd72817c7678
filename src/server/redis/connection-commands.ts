import { IdmintError, quote } from '../../base/errors';
import { IDMINT_VERSION } from '../../base/version';
import type { Session } from './session';
import { array, bulk, failure, integer, map, nothing, OK, refusal, status, textOf, type Words } from './wire';

// The commands that clients send when they connect, and to check a connection. Each returns its reply.

/** Clients choose their commands by this number, so it names a Redis whose handshake idmint knows. */
const REDIS_VERSION = '7.0.0';

const WRONG_TOKEN = failure(
  'invalid username-password pair; the password must be an idmint token',
  'WRONGPASS',
);
const BAD_NAME = failure('Client names cannot contain spaces, newlines or special characters.');
const isClientName = (name: string): boolean => /^[!-~]*$/.test(name);

export const wrongArity = (name: string): string =>
  failure(`wrong number of arguments for '${name}' command`);

export function unknownSubcommand([name, subcommand = '']: Words): string {
  return failure(
    `unknown subcommand ${quote(textOf(subcommand))} of ${name.toUpperCase()}, or wrong arguments`,
  );
}

/** A user name is ignored, because a token says who is calling. */
export function auth(words: Words, session: Session): string {
  if (words.length > 3) return failure('syntax error');
  return session.signIn(words.at(-1) as string) ? OK : WRONG_TOKEN;
}

export function hello([, asked, ...options]: Words, session: Session): string {
  const version = asked === undefined ? session.version : Number(asked);
  if (version !== 2 && version !== 3) return failure('unsupported protocol version', 'NOPROTO');
  let token: string | undefined;
  let { clientName } = session;
  while (options.length > 0) {
    const option = options.shift()?.toLowerCase();
    if (option === 'auth' && options.length >= 2) token = options.splice(0, 2)[1];
    else if (option === 'setname' && options.length >= 1) clientName = options.shift() as string;
    else return failure('syntax error; write HELLO [2|3 [AUTH user token] [SETNAME name]]');
  }
  if (!isClientName(clientName)) return BAD_NAME;
  if (token !== undefined && !session.signIn(token)) return WRONG_TOKEN;
  if (session.caller instanceof IdmintError) return refusal(session.caller);
  session.version = version;
  session.clientName = clientName;
  return map(version, {
    server: bulk('redis'),
    version: bulk(REDIS_VERSION),
    proto: integer(version),
    id: integer(session.id),
    mode: bulk('standalone'),
    role: bulk('master'),
    modules: array([]),
  });
}

export function client(words: Words, session: Session): string {
  const [, subcommand = '', name = ''] = words;
  switch (`${subcommand.toLowerCase()}/${words.length - 2}`) {
    case 'id/0':
      return integer(session.id);
    case 'getname/0':
      return session.clientName === '' ? nothing(session.version) : bulk(session.clientName);
    case 'setname/1':
      if (!isClientName(name)) return BAD_NAME;
      session.clientName = name;
      return OK;
    case 'setinfo/2':
    case 'no-evict/1':
    case 'no-touch/1':
      return OK;
    default:
      return unknownSubcommand(words);
  }
}

export function select([, database]: Words): string {
  return database === '0' ? OK : failure('DB index is out of range; idmint has only database 0');
}

export function ping([, message, ...rest]: Words, { gateway }: Session): string {
  if (rest.length > 0) return wrongArity('ping');
  gateway.node.lifecycle.refuseUnlessRunning();
  return message === undefined ? status('PONG') : bulk(message);
}

export function info([, ...asked]: Words, { gateway }: Session): string {
  const sections = {
    Server: [`redis_version:${REDIS_VERSION}`, `idmint_version:${IDMINT_VERSION}`, 'redis_mode:standalone'],
    // ioredis holds its commands back while this says 1.
    Persistence: [`loading:${Number(gateway.node.lifecycle.phase === 'starting')}`],
    Replication: ['role:master', 'connected_slaves:0'],
    Cluster: ['cluster_enabled:0'],
  };
  const wanted = asked.map((name) => name.toLowerCase());
  const all = wanted.length === 0 || ['all', 'default', 'everything'].some((name) => wanted.includes(name));
  const shown = Object.entries(sections).filter(([name]) => all || wanted.includes(name.toLowerCase()));
  return bulk(shown.map(([name, lines]) => `# ${name}\r\n${lines.join('\r\n')}\r\n`).join('\r\n'));
}

/** Some clients and tools ask for settings as they start. idmint has none of Redis's. */
export function config(words: Words, { version }: Session): string {
  return words[1]?.toLowerCase() === 'get' && words.length > 2 ? map(version, {}) : unknownSubcommand(words);
}

export function quit(_: Words, session: Session): string {
  session.quit = true;
  return OK;
}
