import fc from 'fast-check';
import { formatAddress } from '../../dist/base/address';
import { IdmintError } from '../../dist/base/errors';
import { type Ensemble, parseConnectString } from '../../dist/store/zookeeper/connect-string';

const runs = { seed: 2181, numRuns: 3000 };
const format = ({ servers, root }: Ensemble) => servers.map(formatAddress).join(',') + root;

test.each([
  ['zk', 'zk:2181/idmint'],
  ['zk/', 'zk:2181/idmint'],
  [' a:1, b ,10.0.0.3:3/x/y.z/ ', 'a:1,b:2181,10.0.0.3:3/x/y.z'],
  ['[::1],[fe80::1]:5/ids', '[::1]:2181,[fe80::1]:5/ids'],
])('%j means %s', (text, meaning) => {
  expect(format(parseConnectString(text))).toBe(meaning);
});

test.each([
  ...['', '/ids', 'a,,b', 'a,', 'a:', 'a:0', 'a:65536', 'a:x', '::1', '[::1', '[zk]', 'zk://a:1'],
  ...['a//', 'a/x//y', 'a/..', 'a/x/./y', 'a/x y', 'a/x,b/x', 'a/zookeeper', 'a/zookeeper/x'],
])('%j is refused', (text) => {
  expect(() => parseConnectString(text)).toThrow(expect.objectContaining({ reason: 'INVALID_REQUEST' }));
});

test('credentials in the address are refused without being shown', () => {
  expect(() => parseConnectString('user:hunter2@zk')).toThrow(/^(?!.*hunter2).*credentials/);
});

test('any servers and root survive being written and read', () => {
  const host = fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6());
  const server = fc.record({ host, port: fc.integer({ min: 1, max: 65_535 }) });
  const root = fc.stringMatching(/^(\/\w[\w.-]{0,6}){1,4}$/);
  const ensembles = fc.record({ servers: fc.array(server, { minLength: 1 }), root });
  fc.assert(
    fc.property(ensembles, (ensemble) => {
      expect(parseConnectString(format(ensemble))).toEqual(ensemble);
    }),
    { ...runs, numRuns: 500 },
  );
});

test('junk is either refused in one line or read as something that reads the same again', () => {
  const piece = fc.constantFrom(...'/ / , : [ ] . .. @ zk zk ::1 0 2181 99999 é \0 \n \t'.split(' '));
  const junk = fc.oneof(fc.string({ unit: piece }), fc.string({ unit: 'binary' }));
  let accepted = 0;
  fc.assert(
    fc.property(junk, (text) => {
      let ensemble: Ensemble;
      try {
        ensemble = parseConnectString(text);
      } catch (error) {
        return (
          error instanceof IdmintError && error.reason === 'INVALID_REQUEST' && !/\n/.test(error.message)
        );
      }
      accepted++;
      expect(ensemble.root).toMatch(/^(\/[\w.-]+)+$/);
      expect(parseConnectString(format(ensemble))).toEqual(ensemble);
      return true;
    }),
    runs,
  );
  expect(accepted).toBeGreaterThan(20);
});
