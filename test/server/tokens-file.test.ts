import { writeFileSync } from 'node:fs';
import { systemClock } from '../../dist/base/environment';
import { CallerCounts } from '../../dist/monitoring/caller-counts';
import { Access, authorize, tokenOf } from '../../dist/server/access/access';
import { watchFiles } from '../../dist/server/access/watched-files';
import { cleanUp } from '../support/process';
import { eventually } from '../support/wait';
import { fileWith } from './fixtures';

const SECRET = 'Secret-0123456789abc';
const noCertificate = () => undefined;

afterAll(cleanUp);

function accessWith(text: string) {
  const access = new Access({
    clock: systemClock,
    counts: new CallerCounts(systemClock),
    exposed: true,
    allowAnonymous: false,
    peerSecret: () => 'peer',
  });
  access.load(text);
  return access;
}

test.each([
  ['no list', '', /one list under "tokens:"/],
  ['a token that YAML takes for an alias', `- {name: a, token: *${SECRET}}`, /quotes around/],
  ['a token that YAML takes for a block', `- name: a\n  token: |${SECRET}`, /line 2/],
  ['a token as a key', `- {name: a, ${SECRET}: b}`, /entry 1: has a key other than/],
  ['a misspelt limit', `- {name: a, token: ${SECRET}, keyspace: [a]}`, /entry 1: has a key other than/],
  ['a limit left empty', `- name: a\n  token: ${SECRET}\n  keyspaces:`, /entry 1: keyspaces/],
  ['an unknown right', `- {name: a, token: ${SECRET}, rights: [${SECRET}]}`, /entry 1: rights/],
  ['a star inside a name', `- {name: a, token: ${SECRET}, keyspaces: ["a*b"]}`, /prefix/],
  [
    'a monitor of some keyspaces',
    `- {name: a, token: ${SECRET}, rights: [monitor], keyspaces: [a]}`,
    /entry 1: the right monitor .* cannot be limited/,
  ],
  ['a rate of 0', `- {name: a, token: ${SECRET}, rate: 0}`, /entry 1: rate must be a whole number/],
  ['a rate with a unit', `- {name: a, token: ${SECRET}, rate: 10/s}`, /entry 1: rate must be a whole number/],
  [
    'a rate that limits nothing',
    `- {name: a, token: ${SECRET}, rights: [admin], rate: 5}`,
    /needs the right issue/,
  ],
  [
    'two rates for one name',
    `[{name: a, token: ${SECRET}, rate: 5}, {name: a, token: ${SECRET}2}]`,
    /entry 2: .*another rate/,
  ],
  ['no credential', '- {name: a}', /needs a token or a certificate/],
  ['one token twice', `[{name: a, token: ${SECRET}}, {name: b, token: ${SECRET}}]`, /entry 2: an earlier/],
])('a file with %s is refused without showing the token, and changes nothing', (_, text, why) => {
  const access = accessWith(`- {name: old, token: ${SECRET}}`);
  expect(() => access.load(text)).toThrow(why);
  expect(() => access.load(text)).not.toThrow(SECRET);
  expect(access.identify(SECRET, noCertificate).name).toBe('"old"');
});

test('an empty list of tokens admits nobody, and an empty list of keyspaces opens none', () => {
  expect(() => accessWith('tokens: []').identify(undefined, noCertificate)).toThrow(/needs a token/);
  const caller = accessWith(`- {name: a, token: ${SECRET}, keyspaces: []}`).identify(SECRET, noCertificate);
  expect(() => authorize(caller, 'issue', 'default')).toThrow(/may not use/);
});

test("letter case counts in a token, but not in the header's scheme", () => {
  const access = accessWith(`- {name: a, token: ${SECRET}}`);
  const identify = (header: string) => access.identify(tokenOf(header), noCertificate).name;
  expect(identify(`bEARER  ${SECRET}`)).toBe('"a"');
  expect(identify(`Basic ${btoa(`anyone:${SECRET}`)}`)).toBe('"a"');
  for (const header of [`Bearer ${SECRET.toLowerCase()}`, SECRET, 'Bearer', ''])
    expect(() => identify(header)).toThrow(/not known/);
});

test('tokens with one name share a rate, which a reload does not refill and a pause does not save up', () => {
  let nowMs = 0;
  const clock = { ...systemClock, monotonicMs: () => nowMs };
  const access = new Access({
    clock,
    counts: new CallerCounts(clock),
    exposed: true,
    allowAnonymous: false,
    peerSecret: () => 'peer',
  });
  const text = `[{name: a, token: ${SECRET}1, rate: 100}, {name: a, token: ${SECRET}2, rate: 100}]`;
  const take = (token: number, count: number) =>
    access.identify(SECRET + token, noCertificate).limit.take(count);
  access.load(text);
  take(1, 90);
  access.load(text);
  expect(() => take(2, 30)).toThrow(/try again in 200 ms/);
  nowMs += 200;
  take(2, 30);
  nowMs += 60_000;
  take(1, 100);
  expect(() => take(1, 1)).toThrow(/try again in 10 ms/);
});

test('a file that is caught half written is not used', async () => {
  const timers: (() => void)[] = [];
  const clock = { monotonicMs: () => 0, after: (_, action) => timers.push(action) && (() => {}) };
  const poll = async () => {
    timers.pop()?.();
    await eventually(() => timers.length > 0);
  };
  const file = fileWith('old');
  const used = [];
  await watchFiles({ clock, log: { info() {} } }, [file], ([text]) => used.push(text));
  for (const text of ['token', 'token, and its limits', 'token, and its limits']) {
    writeFileSync(file, text);
    await poll();
  }
  expect(used).toEqual(['old', 'token, and its limits']);
});
