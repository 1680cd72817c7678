const { createClient } = require('redis');

async function main(url, ...keys) {
  const redis = await createClient({ url }).connect();
  console.log(await redis.ping());
  for (const key of keys) {
    console.log((await redis.get(key)) ?? 'nothing');
    console.log(await redis.incr(key), await redis.incrBy(key, 10), await redis.get(key));
    console.log(...(await redis.multi().incr(key).incrBy(key, 5).get(key).execAsPipeline()));
    console.log(...(await redis.multi().incr(key).incr(key).get(key).exec()));
    const ids = await Promise.all(Array.from({ length: 50 }, () => redis.incr(key)));
    console.log(new Set(ids).size, await redis.get(key));
  }
  console.log(await redis.sendCommand(['NEXT', 'default']).catch(() => 'refused'));
  console.log(await redis.set(keys[0], '0').catch(() => 'refused'));
  await redis.close();
}

main(...process.argv.slice(2));
