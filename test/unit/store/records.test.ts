import { catalogueRecord } from '../../../src/cluster/catalogue-records';
import { clockRecord } from '../../../src/cluster/timekeeper';
import { DEFINITION_RULES, define } from '../../../src/kinds/definitions';
import { clusterRecord } from '../../../src/marks/cluster-record';
import { identityRecord } from '../../../src/marks/journal/identity';
import { markRecord } from '../../../src/marks/mark-record';
import { PATHS } from '../../../src/store/paths';
import { put } from '../../../src/store/records';

const MARK = { value: 5n, revision: 1, token: 't' };
const PINS = define({ name: 'pins', kind: 'sequence', max: '999', scramble: true }, 0, {
  hex: (bytes) => 'ab'.repeat(bytes),
});

test.each([
  [PATHS.counter('a'), markRecord, MARK, { drawn: [{ from: -999n, to: 1n }] }],
  [PATHS.counter('a'), markRecord, MARK, { drawn: [{ from: 9n, to: 1n }] }],
  [PATHS.counter('a', 56), markRecord, MARK, { value: -1n }],
  [PATHS.worker('pool', 0), markRecord, MARK, { revision: Number.NaN }],
  [PATHS.keyspace('pins'), DEFINITION_RULES.record, PINS, { scrambleKey: undefined }],
  [PATHS.keyspace('pins'), DEFINITION_RULES.record, PINS, { settings: { ...PINS.settings, step: '0' } }],
  [PATHS.keyspace('pins'), DEFINITION_RULES.record, PINS, { detaching: '-1' }],
  [PATHS.keyspaces, catalogueRecord, { serial: 1, recent: [] }, { recent: [undefined] }],
  [PATHS.clock, clockRecord, { trustedMs: 0 }, { trustedMs: Number.NEGATIVE_INFINITY }],
  [
    PATHS.cluster('c'),
    clusterRecord,
    { generation: 1, notBeforeMs: 0, formerIds: [], peerSecret: 's' },
    { generation: Number.NaN },
  ],
  [
    PATHS.identity,
    identityRecord,
    { nodeId: 'n', generation: 1, writes: [] },
    { writes: [['/a', { ...MARK, value: -1n }]] },
  ],
])('a record that could not be read back is not written to %s (case %#)', (path, schema, good, fault) => {
  expect(put(schema, path, good)).toMatchObject({ type: 'create', path });
  const write = () => put(schema, path, { ...good, ...fault }, 3);
  expect(write).toThrow(`the record ${path} was not written`);
  expect(write).not.toThrow(PINS.scrambleKey);
});
