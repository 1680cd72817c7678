import { newSeries } from '../../kinds/numbering';
import { type DatabaseServer, startRedis } from '../../support/databases';
import type { NodeProcess } from '../../support/nodes';
import { cleanUp } from '../../support/process';
import { newName, nodeWith } from './keyspaces';

let redis: DatabaseServer;
let node: NodeProcess;

beforeAll(async () => {
  redis = await startRedis();
  node = await nodeWith({ redis: redis.url });
});
afterAll(cleanUp);

async function sharing(settings: object) {
  const key = newName();
  await redis.ask('SET', key, '41');
  return { key, series: await newSeries(node, { ...settings, strict: true, counter: `redis/${key}` }) };
}

test.each([
  [{ template: 'INV-{counter:4}' }, undefined, ['INV-0042', 'INV-0044', 'INV-0101']],
  [{ template: '{counter}', alphabet: 'hex' }, undefined, ['2A', '2C', '65']],
  [{ template: '{time:yyyy}-{counter}', reset: 'never' }, '2024-12-31', ['2024-42', '2024-44', '2024-101']],
])("%j takes turns with the counter's other writers", async (settings, date, codes) => {
  const { key, series } = await sharing(settings);
  const first = await series.draw(date);
  expect(await redis.ask('INCR', key)).toBe('43');
  const second = await series.draw(date);
  await series.advance({ past: '100' });
  expect([first, second, await series.draw(date)]).toEqual(codes);
  expect(await redis.ask('INCR', key)).toBe('102');
});

test('a code that shares a counter can be continued only once it is detached, and never by one that shares', async () => {
  const template = 'INV-{counter}';
  const [attached, detached] = [await sharing({ template }), await sharing({ template })];
  await node.admin.call('DetachKeyspace', { name: detached.series.name, watchSeconds: 1 });
  for (const { series } of [attached, detached]) await series.retire();
  await expect(newSeries(node, { template, continues: attached.series.name })).rejects.toThrow(
    'share that again',
  );
  const heir = { template, continues: detached.series.name };
  await expect(sharing(heir)).rejects.toThrow('says by itself where to go on');
  expect(await (await newSeries(node, { ...heir, gapless: true })).draw()).toBe('INV-42');
});
