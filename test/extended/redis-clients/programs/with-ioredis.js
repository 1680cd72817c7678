const { Redis } = require('ioredis');

async function main(url, ...keys) {
  const redis = new Redis(url);
  const results = async (commands) =>
    (await commands.exec()).map(([error, value]) => error ?? value).join(' ');
  console.log(await redis.ping());
  for (const key of keys) {
    console.log((await redis.get(key)) ?? 'nothing');
    console.log(await redis.incr(key), await redis.incrby(key, 10), await redis.get(key));
    console.log(await results(redis.pipeline().incr(key).incrby(key, 5).get(key)));
    console.log(await results(redis.multi().incr(key).incr(key).get(key)));
    const ids = await Promise.all(Array.from({ length: 50 }, () => redis.incr(key)));
    console.log(new Set(ids).size, await redis.get(key));
  }
  console.log(await redis.call('NEXT', 'default').catch(() => 'refused'));
  console.log(await redis.set(keys[0], 0).catch(() => 'refused'));
  await redis.quit();
}

main(...process.argv.slice(2));
