import { Redis } from 'ioredis';
import { MAX_ID } from '../../../base/limits';
import { type Connection, type Driver, onlyNumber } from './database';
import { badUrl, checkParameters, NUMBER, oneOf, TEXT } from './parameters';

/** A bare INCRBY would create a missing key. Numbers stay text, because Lua's numbers have only 53 bits. */
const ADD = `
local function below(a, b) return #a < #b or (#a == #b and a < b) end
local amount, least, most = ARGV[1], ARGV[2], ARGV[3]
local value = redis.call('GET', KEYS[1])
if not value or not value:match('^%d+$') or below(most, value) then return {} end
if below(value, least) then redis.call('SET', KEYS[1], least, 'KEEPTTL') end
redis.call('INCRBY', KEYS[1], amount)
return {value, redis.call('GET', KEYS[1])}`;

const RULES = {
  db: NUMBER,
  family: oneOf('0', '4', '6'),
  username: TEXT,
  password: TEXT,
  path: TEXT,
  keyPrefix: TEXT,
  connectionName: TEXT,
};

function checkUrl(url: string): void {
  const { pathname, searchParams } = new URL(url);
  // ioredis would use database 0 if the path is not a number.
  if (!/^(\/\d*)?$/.test(pathname))
    throw badUrl('its path must be the number of a Redis database, such as /0');
  checkParameters(searchParams, RULES, 'rediss://');
}

function connection(url: string, lost: () => void): Connection {
  const client = new Redis(url, {
    lazyConnect: true,
    retryStrategy: null,
    autoResendUnfulfilledCommands: false,
    enableOfflineQueue: false,
    enableReadyCheck: false,
    disconnectTimeout: 0,
  });
  // The driver reports a refused password or database number only as an event, and then goes on without it.
  let failure: unknown;
  client.on('error', (error) => {
    failure ??= error;
    lost();
  });
  client.on('end', lost);

  return {
    async open() {
      try {
        await client.connect();
        await client.ping();
      } catch (error) {
        failure ??= error;
      }
      if (failure) throw failure;
    },

    destroy: () => client.disconnect(),

    async read(counter) {
      const text = await client.get(counter.key);
      return { value: onlyNumber(counter, text === null ? [] : [text]), highest: MAX_ID };
    },

    async add({ key }, { amount, least, most }) {
      const numbers = (await client.eval(ADD, 1, key, `${amount}`, `${least}`, `${most}`)) as string[];
      return { before: numbers.slice(0, 1), after: numbers.slice(1) };
    },
  };
}

export const driver: Driver = { hasTables: false, checkUrl, connection };
