const { promisify } = require('node:util');
const { closedLoop } = require('./closed-loop');
const { distinctIds } = require('./distinct');

function connect(server) {
  const { IdmintClient } = require('../../../dist/client');
  return new IdmintClient({ servers: [server] });
}

module.exports = {
  async client({ server, keyspace, callers, fallback }) {
    const client = connect(server);
    const decoded = await client.decode(keyspace, await client.next(keyspace));
    if (Boolean(decoded.fallback) !== Boolean(fallback))
      throw new Error('the IDs come from the wrong source');
    return distinctIds(callers, () => client.next(keyspace), BigInt64Array);
  },

  async redis({ url, callers }) {
    const Redis = require('ioredis');
    const redis = new Redis(url, { enableAutoPipelining: true });
    return distinctIds(callers, () => redis.incr('counter'), Float64Array);
  },

  async emptyStream({ address }) {
    const { credentials } = require('@grpc/grpc-js');
    const { IdService } = require('../../../dist/protocol/id-service');
    const stub = new IdService(address, credentials.createInsecure(), {
      'grpc.enable_retries': 0,
      'grpc.enable_channelz': 0,
    });
    let answer;
    const stream = stub.Stream().on('data', () => answer());
    const call = () =>
      new Promise((resolve) => {
        answer = resolve;
        stream.write({});
      });
    return (request) => closedLoop({ callers: 1, ...request }, call, () => 1);
  },

  /** The usual recipe: create a sequential znode, take its number, delete it. */
  async zookeeper({ address, callers }) {
    const library = require('node-zookeeper-client');
    const client = library.createClient(address);
    client.connect();
    const [create, remove, mkdirp] = ['create', 'remove', 'mkdirp'].map((name) =>
      promisify(client[name].bind(client)),
    );
    await mkdirp('/ticket');
    const call = async () => {
      const path = await create('/ticket/n', library.CreateMode.PERSISTENT_SEQUENTIAL);
      await remove(path, -1);
      return Number(path.slice('/ticket/n'.length)) + 1;
    };
    return distinctIds(callers, call, Float64Array);
  },

  async postgres({ url, callers }) {
    const { Pool } = require('pg');
    // Callers queue on the row's lock anyway, and more connections only make that slower.
    const pool = new Pool({ connectionString: url, max: 4 });
    await pool.query('CREATE TABLE ticket (last bigint); INSERT INTO ticket VALUES (0)');
    const query = { name: 'next', text: 'UPDATE ticket SET last = last + 1 RETURNING last' };
    return distinctIds(callers, async () => Number((await pool.query(query)).rows[0].last), Float64Array);
  },

  /** Counts only the IDs whose timestamps fall within the run, so that running ahead of time gains nothing. */
  async trueSnowflakes({ server, callers }) {
    const client = connect(server);
    const timeOf = (id) => Number(id >> 22n) + Date.UTC(2026, 0);
    return async (request) => {
      // What the run before has borrowed must be past.
      await new Promise((resolve) => setTimeout(resolve, 1100));
      const ranges = [];
      const startMs = Date.now();
      const keep = (answer) => ranges.push(...answer) && 0;
      const result = await closedLoop(
        { callers, ...request, timedOneIn: 1 },
        () => client.reserve('default', 100_000),
        keep,
      );
      const endMs = Date.now();
      ranges.sort((a, b) => (a.first < b.first ? -1 : 1));
      if (
        !ranges.every(({ first }, i) => i === 0 || first >= ranges[i - 1].first + BigInt(ranges[i - 1].count))
      ) {
        throw new Error('two ranges overlap');
      }
      const timely = ranges.filter(({ first }) => timeOf(first) >= startMs && timeOf(first) < endMs);
      return {
        ...result,
        ids: (1000 * timely.reduce((sum, { count }) => sum + count, 0)) / (endMs - startMs),
      };
    };
  },
};
