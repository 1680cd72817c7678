import { IdmintError, quote } from '../../base/errors';
import type { Method } from '../../monitoring/metrics';
import {
  auth,
  client,
  config,
  hello,
  info,
  ping,
  quit,
  select,
  unknownSubcommand,
  wrongArity,
} from './connection-commands';
import { type KeyCommand, parseGet, parseIncr, parseIncrBy, parseNext } from './key-commands';
import type { Session } from './session';
import { array, bulk, failure, integer, map, nothing, refusal, status, textOf, type Words } from './wire';

interface Command {
  /** As Redis counts it: the number of words, or the least number with a minus sign. */
  readonly arity: number;
  /** For the metrics. Only a command whose first argument is a key has one. */
  readonly method?: Method;
  /** Whether it needs no credential. */
  readonly open?: boolean;
  /** Whether it runs at once inside a transaction. */
  readonly immediate?: boolean;
  run(words: Words, session: Session): KeyCommand | string;
}

const COMMANDS = new Map<string, Command>(
  Object.entries<Command>({
    INCR: { arity: 2, method: 'RedisIncr', run: parseIncr },
    INCRBY: { arity: 3, method: 'RedisIncr', run: parseIncrBy },
    NEXT: { arity: -2, method: 'RedisNext', run: parseNext },
    GET: { arity: 2, method: 'RedisGet', run: (words, { version }) => parseGet(words, version) },
    MULTI: { arity: 1, immediate: true, run: (_, { transaction }) => transaction.begin() },
    EXEC: { arity: 1, immediate: true, run: (_, { transaction }) => transaction.execute() },
    DISCARD: { arity: 1, immediate: true, run: (_, { transaction }) => transaction.discard() },
    HELLO: { arity: -1, open: true, run: hello },
    AUTH: { arity: -2, open: true, run: auth },
    QUIT: { arity: -1, open: true, immediate: true, run: quit },
    PING: { arity: -1, run: ping },
    ECHO: { arity: 2, run: ([, message = '']) => bulk(message) },
    SELECT: { arity: 2, run: select },
    CLIENT: { arity: -2, run: client },
    INFO: { arity: -1, run: info },
    CONFIG: { arity: -2, run: config },
    COMMAND: { arity: -1, run: describeCommands },
  }),
);

/** Redis's commands that set, lower, remove or expire a key. */
const MOVES_BACK =
  /^(P?SETEX|M?SET(NX)?|GET(SET|DEL|EX)|DEL|UNLINK|DECR(BY)?|P?EXPIRE(AT)?|RENAME(NX)?|RESTORE|FLUSH(DB|ALL))$/;

/** Returns the reply, or a command on a counter, which the connection's caller may run. It may throw. */
export function interpret(words: Words, session: Session): KeyCommand | string {
  const { transaction, caller } = session;
  const command = COMMANDS.get(words[0]) ?? COMMANDS.get(words[0].toUpperCase());
  if (!command) return transaction.spoil(refuseUnknown(words[0]));
  const { arity } = command;
  if (arity > 0 ? words.length !== arity : words.length < -arity)
    return transaction.spoil(wrongArity(words[0].toLowerCase()));
  if (caller instanceof IdmintError && !command.open) {
    if (command.method) session.gateway.metrics.observe(command.method, 0, caller);
    return transaction.spoil(refusal(caller));
  }
  return transaction.isOpen && !command.immediate ? transaction.queue(words) : command.run(words, session);
}

function refuseUnknown(given: string): string {
  const name = given.toUpperCase();
  if (MOVES_BACK.test(name)) {
    return failure(
      `${name} is refused, because a counter that moved back would repeat IDs; to move one forward, use: idmint keyspace advance`,
    );
  }
  return failure(`unknown command ${quote(textOf(given))}; idmint has ${[...COMMANDS.keys()].join(', ')}`);
}

function describeCommands(words: Words, { version }: Session): string {
  const [, subcommand = 'info', ...names] = words;
  const describe = (name: string): string => {
    const command = COMMANDS.get(name.toUpperCase());
    if (!command) return nothing(version);
    const { arity, method } = command;
    const firstLastAndStep = integer(method ? 1 : 0);
    const flags = array(method ? [status(method === 'RedisGet' ? 'readonly' : 'write')] : []);
    return array([bulk(name.toLowerCase()), integer(arity), flags, ...new Array(3).fill(firstLastAndStep)]);
  };
  switch (subcommand.toLowerCase()) {
    case 'info':
      return array((names.length > 0 ? names : [...COMMANDS.keys()]).map(describe));
    case 'count':
      return integer(COMMANDS.size);
    case 'docs':
      return map(version, {});
    default:
      return unknownSubcommand(words);
  }
}
