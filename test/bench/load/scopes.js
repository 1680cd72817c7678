const { randomUUID } = require('node:crypto');
const { distinctIds } = require('./distinct');

/** Every scope has this number before a measurement begins. */
const LAST_NUMBER = 1_000;
const NUMBERS_PER_SCOPE = 2 ** 28;
/** Callers seldom meet on a row, so more connections let PostgreSQL sync more commits together. */
const CONNECTIONS = 16;

/** 16 characters. */
const scopeName = (index) => `tenant-${100_000_000 + index}`;

const UPSERT = `INSERT INTO counter VALUES ($1, 1)
  ON CONFLICT (scope) DO UPDATE SET last = counter.last + 1 RETURNING last AS number`;
/** One statement, which is the fastest form of the transaction. */
const DRAW_WITH_RECEIPT = `WITH
  known AS (SELECT number FROM receipt WHERE scope = $1 AND key = $2),
  drawn AS (
    INSERT INTO counter SELECT $1, 1 WHERE NOT EXISTS (SELECT FROM known)
    ON CONFLICT (scope) DO UPDATE SET last = counter.last + 1 RETURNING last),
  kept AS (INSERT INTO receipt SELECT $1, $2, last, now() FROM drawn RETURNING number)
  SELECT number FROM known UNION ALL SELECT number FROM kept`;

/** Picks scopes uniformly. Each answer is moved into a span of its scope's own, so that one check covers them all. */
function acrossScopes({ scopes, callers }, draw, toNumber = Number) {
  const call = async () => {
    const index = Math.floor(Math.random() * scopes);
    const number = toNumber(await draw(scopeName(index)));
    if (!(number > LAST_NUMBER)) throw new Error(`${scopeName(index)} did not exist before the run`);
    return index * NUMBERS_PER_SCOPE + number;
  };
  return distinctIds(callers, call, Float64Array);
}

const loads = {
  scopedClient(settings) {
    const { IdmintClient } = require('../../../dist/client');
    const { servers, keyspace, keyed, isText } = settings;
    // A slow failover should be measured, and not end the run.
    const client = new IdmintClient({ servers, timeoutMs: 60_000 });
    const optionsFor = (scope) => (keyed ? { scope, idempotencyKey: randomUUID() } : { scope });
    if (!isText) return acrossScopes(settings, (scope) => client.next(keyspace, optionsFor(scope)));
    const counterOf = (code) => Number(code.slice(code.lastIndexOf('-') + 1));
    return acrossScopes(settings, (scope) => client.nextText(keyspace, optionsFor(scope)), counterOf);
  },

  async scopedRedis(settings) {
    const Redis = require('ioredis');
    const redis = new Redis(settings.url, { enableAutoPipelining: true });
    await redis.mset(new Map(Array.from({ length: settings.scopes }, (_, i) => [scopeName(i), LAST_NUMBER])));
    return acrossScopes(settings, (scope) => redis.incr(scope));
  },

  async scopedPostgres(settings) {
    const { Pool } = require('pg');
    const pool = new Pool({ connectionString: settings.url, max: CONNECTIONS });
    await pool.query(`
      CREATE TABLE counter (scope text PRIMARY KEY, last bigint);
      CREATE TABLE receipt (scope text, key uuid, number bigint, time timestamptz, PRIMARY KEY (scope, key))`);
    const names = Array.from({ length: settings.scopes }, (_, i) => scopeName(i));
    await pool.query('INSERT INTO counter SELECT unnest($1::text[]), $2', [names, LAST_NUMBER]);
    await pool.query('VACUUM ANALYZE counter');
    const draw = settings.keyed
      ? (scope) => pool.query({ name: 'next', text: DRAW_WITH_RECEIPT, values: [scope, randomUUID()] })
      : (scope) => pool.query({ name: 'next', text: UPSERT, values: [scope] });
    return acrossScopes(settings, draw, ({ rows }) => Number(rows[0].number));
  },
};

module.exports = { loads, scopeName, LAST_NUMBER };
