import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { pointsOf, positionOf, Ring, type RingMember } from '../../../src/cluster/ring';

const equal = (names: string[]) => names.map((name) => ({ name, weight: 1 }));
const numbered = <T>(count: number, make: (i: number) => T) =>
  Array.from({ length: count }, (_, i) => make(i));
const digest = (text: string) => createHash('sha256').update(text).digest();
const ownerNames = (ring: Ring<RingMember>, key: string, count: number) =>
  ring.owners(key, count).map(({ name }) => name);

const KEYS = numbered(3_000, (i) => `keyspace-${i}`);
const ownersOfKeys = (names: string[]) => {
  const ring = new Ring(equal(names));
  return KEYS.map((key) => ownerNames(ring, key, 1)[0]);
};

test.each([
  ['a StatefulSet', (i: number) => `idmint-${i}`],
  ['a Deployment', (i: number) => `idmint-7d4b9c6f58-${digest(`${i}`).toString('hex').slice(0, 5)}`],
  ['addresses', (i: number) => `10.0.3.${i + 1}:7070`],
  ['ports of one host', (i: number) => `build.example.com:${7070 + 2 * i}`],
])('of 3 to 50 equal members named as in %s, none has over 1.10 times its share', (_, nameOf) => {
  let ring = new Ring<RingMember>([]);
  for (let size = 3; size <= 50; size++) {
    ring = new Ring(equal(numbered(size, nameOf)), ring);
    const shares = ring.shares();
    expect(shares.reduce((sum, share) => sum + share)).toBeCloseTo(1, 9);
    expect(Math.max(...shares) * size).toBeLessThanOrEqual(1.1);
  }
});

test('a join moves only what the newcomer takes', () => {
  const before = ownersOfKeys(['a', 'b', 'c', 'd']);
  const moved = ownersOfKeys(['a', 'b', 'c', 'd', 'e']).filter((owner, i) => owner !== before[i]);
  expect([...new Set(moved)]).toEqual(['e']);
  expect(moved.length / KEYS.length).toBeCloseTo(1 / 5, 1);
});

test.each([3, 10, 50])("a leaver's share is spread over all the others of %i", (size) => {
  const members = equal(numbered(size, (i) => `idmint-${i}`));
  const whole = new Ring(members);
  const [left, ...before] = whole.shares();
  const gains = new Ring(members.slice(1), whole).shares().map((share, i) => share - before[i]);
  expect(Math.min(...gains)).toBeGreaterThan((0.4 * left) / (size - 1));
  expect(Math.max(...gains)).toBeLessThan((1.6 * left) / (size - 1));
});

test('shares follow weights, also when a member comes back with another', () => {
  const weights = [0.5, 1, 2.5, 16];
  const members = weights.map((weight, i) => ({ name: `idmint-${i}`, weight }));
  const shares = new Ring(members, new Ring(equal(members.map(({ name }) => name)))).shares();
  for (const [i, weight] of weights.entries())
    expect(Math.abs((shares[i] * 20) / weight - 1)).toBeLessThan(0.1);
});

test('a ring of none has no owners, and a ring of one owns all', () => {
  expect(new Ring([]).owners('orders', 1)).toEqual([]);
  expect(new Ring([]).shares()).toEqual([]);
  expect(new Ring(equal(['a'])).shares()).toEqual([expect.closeTo(1, 9)]);
  expect(ownerNames(new Ring(equal(['a'])), 'orders', 3)).toEqual(['a']);
});

test('owners are those that a walk round all points finds, in whatever order members are given', () => {
  const walk = (members: RingMember[], key: string) => {
    const points = members.flatMap(({ name, weight }) =>
      numbered(Math.ceil(weight * 256), (i) => digest(`${name}#${i}`)).flatMap((bytes) =>
        numbered(8, (word) => ({ name, at: bytes.readUInt32BE(4 * word) })),
      ),
    );
    points.sort((a, b) => a.at - b.at);
    const position = digest(key).readUInt32BE(0);
    return [...new Set([...points.filter(({ at }) => at >= position), ...points].map(({ name }) => name))];
  };
  // So few points that many keys lie past the last one.
  const member = fc.record({ name: fc.string(), weight: fc.constantFrom(0.001, 0.01, 0.1) });
  const members = fc.uniqueArray(member, { minLength: 2, maxLength: 6, selector: ({ name }) => name });
  fc.assert(
    fc.property(members, fc.string(), fc.nat(), (given, key, pick) => {
      const count = 1 + (pick % (given.length - 1));
      expect(ownerNames(new Ring(given), key, count)).toEqual(walk(given, key).slice(0, count));
    }),
    { seed: 1, numRuns: 200 },
  );
});

// Worked out in Python from the description alone. Nodes of two releases must agree on them.
test.each([
  ['default', 933_818_049, ['node-a', 'node-c']],
  ['orders', 471_239_387, ['node-b', 'node-a']],
  ['invoices', 1_226_681_300, ['node-b', 'node-a']],
  ['users', 2_113_621_238, ['node-c', 'node-b']],
  ['tickets', 1_168_492_066, ['node-c', 'node-a']],
])('the key %s lies at %i, and its first two owners are %j', (key, position, owners) => {
  expect(positionOf(key)).toBe(position);
  expect(ownerNames(new Ring(equal(['node-a', 'node-b', 'node-c'])), key, 2)).toEqual(owners);
});

test("a member's points follow from its name", () => {
  const points = pointsOf({ name: 'node-a', weight: 1 });
  expect([points.length, points[0], points[1], points.at(-1)]).toEqual([
    2048, 437_601, 1_795_068, 4_293_588_788,
  ]);
});
