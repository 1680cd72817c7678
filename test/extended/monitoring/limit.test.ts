import { scrape, statusCommand } from '../../monitoring/helpers';
import { startNode } from '../../support/nodes';
import { cleanUp } from '../../support/process';

afterAll(cleanUp);

test('at 16,000 keyspaces the status asks for attention, and the metrics have the same figures', async () => {
  const node = await startNode();
  const specs = Array.from({ length: 15_998 }, (_, i) => ({ name: `tenant-${i}`, kind: 'uuid' }));
  await node.admin.call('ApplyKeyspaces', { specs });
  expect((await node.status()).problems).toEqual([]);
  await node.create('one-more', { kind: 'uuid' });
  expect(await statusCommand(node)).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('attention: there are 16,000 keyspaces, and the limit is 20,000; '),
  });
  expect(await scrape(node)).toMatchObject({ idmint_keyspaces: 16_000, idmint_keyspaces_limit: 20_000 });
}, 180_000);
