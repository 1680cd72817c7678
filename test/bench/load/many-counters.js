const { join } = require('node:path');
const { promisify } = require('node:util');
const { distinctIds } = require('./distinct');

const PICKS = 2 ** 16;
const CALLS_PER_BATCH = 100;

/** Returns a function that names a counter at random. If `skewed`, the nth is named 1/n as often as the first. */
function picker({ counters, skewed }) {
  const names = Array.from({ length: counters }, (_, i) => `tenant-${i}`);
  let sum = 0;
  const bounds = names.map((_, i) => (sum += skewed ? 1 / (i + 1) : 1));
  const picks = Array.from({ length: PICKS }, () => {
    const point = Math.random() * sum;
    return names[bounds.findIndex((bound) => point <= bound)];
  });
  let at = 0;
  return () => picks[at++ % PICKS];
}

async function openRedis({ url, counters }, options) {
  const Redis = require('ioredis');
  const redis = new Redis(url, options);
  await redis.mset(Array.from({ length: counters }, (_, i) => [`tenant-${i}`, i * 2 ** 40]).flat());
  return redis;
}

module.exports = {
  manyClient(settings) {
    const { IdmintClient } = require('../../../dist/client');
    const client = new IdmintClient({ servers: settings.servers });
    const pick = picker(settings);
    return distinctIds(settings.callers, () => client.next(pick()), BigInt64Array);
  },

  async manyRedis(settings) {
    const redis = await openRedis(settings, { enableAutoPipelining: true });
    const pick = picker(settings);
    return distinctIds(settings.callers, () => redis.incr(pick()), Float64Array);
  },

  /** A stub from proto/ alone. It knows no owners, and so takes the nodes in turn. */
  manyBatches(settings) {
    const grpc = require('@grpc/grpc-js');
    const definition = require('@grpc/proto-loader').loadSync('idmint/v1/id_service.proto', {
      includeDirs: [join(__dirname, '../../../proto')],
      longs: Number,
    });
    const { IdService } = grpc.loadPackageDefinition(definition).idmint.v1;
    const senders = settings.servers
      .map((address) => new IdService(address, grpc.credentials.createInsecure()))
      .map((stub) => promisify(stub.Batch.bind(stub)));
    const pick = picker(settings);
    let turn = 0;
    const call = async () => {
      const calls = Array.from({ length: CALLS_PER_BATCH }, () => ({ keyspace: pick() }));
      const { answers } = await senders[turn++ % senders.length]({ calls });
      return answers.map(({ ids }) => ids[0]);
    };
    return distinctIds(settings.callers, call, Float64Array);
  },

  async manyPipelines(settings) {
    const redis = await openRedis(settings, {});
    const pick = picker(settings);
    const call = async () => {
      const commands = Array.from({ length: CALLS_PER_BATCH }, () => ['incr', pick()]);
      return (await redis.pipeline(commands).exec()).map(([, id]) => id);
    };
    return distinctIds(settings.callers, call, Float64Array);
  },
};
