import { PATHS, put } from '../../src/cluster/records';
import { define } from '../../src/core/keyspace';

const MARK = { value: 5n, revision: 1, token: 't' };
const PINS = define({ name: 'pins', kind: 'sequence', max: '999', scramble: true }, 0, {
  hex: (bytes) => 'ab'.repeat(bytes),
});

test.each([
  [PATHS.counter('a'), MARK, { drawn: [{ from: -999n, to: 1n }] }],
  [PATHS.counter('a'), MARK, { drawn: [{ from: 9n, to: 1n }] }],
  [PATHS.counter('a', 56), MARK, { value: -1n }],
  [PATHS.worker('pool', 0), MARK, { revision: Number.NaN }],
  [PATHS.keyspace('pins'), PINS, { scrambleKey: undefined }],
  [PATHS.keyspace('pins'), PINS, { settings: { ...PINS.settings, step: '0' } }],
  [PATHS.keyspace('pins'), PINS, { detaching: '-1' }],
  [PATHS.keyspaces, { serial: 1, recent: [] }, { recent: [undefined] }],
  [PATHS.clock, { trustedMs: 0 }, { trustedMs: Number.NEGATIVE_INFINITY }],
  [
    PATHS.cluster('c'),
    { generation: 1, notBeforeMs: 0, formerIds: [], peerSecret: 's' },
    { generation: Number.NaN },
  ],
  ['/witness', { nodeId: 'n', generation: 1, writes: [] }, { writes: [['/a', { ...MARK, value: -1n }]] }],
])('a record that could not be read back is not written to %s (case %#)', (path, good, fault) => {
  expect(put(path, good)).toMatchObject({ type: 'create', path });
  const write = () => put(path, { ...good, ...fault }, 3);
  expect(write).toThrow(`the record ${path} was not written`);
  expect(write).not.toThrow(PINS.scrambleKey);
});
