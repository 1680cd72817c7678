import { type NodeProcess, startNode } from '../support/nodes';
import { cleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';

let node: NodeProcess;

beforeAll(async () => {
  node = await startNode();
});
afterAll(cleanUp);

describe.each([
  ['pins', { kind: 'sequence', max: '999' }],
  ['vouchers', { kind: 'code', template: 'V{counter:3}' }],
  ['yearly', { kind: 'code', template: '{time:yyyy}-{counter:3}' }],
])('%s: %j', (name, spec) => {
  const draw = (keyspace, count) => plainStub(node.address).call('Next', { keyspace, count });

  test('if it is scrambled, a refusal is the same however many IDs are left', async () => {
    await node.create(name, { ...spec, scramble: true });
    const first = await refusalOf(draw(name, 5_000));
    expect(first.code).toBe('OUT_OF_RANGE');
    for (const count of [123, 876]) {
      await draw(name, count);
      expect(await refusalOf(draw(name, 5_000))).toEqual(first);
    }
    expect(await refusalOf(draw(name, 1))).toEqual(first);
  });

  test('if it is not, a refusal says how many are left', async () => {
    await node.create(`plain-${name}`, spec);
    await draw(`plain-${name}`, 123);
    expect((await refusalOf(draw(`plain-${name}`, 5_000))).message).toMatch(/has 876 \w+ left/);
  });
});
