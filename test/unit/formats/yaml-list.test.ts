import { parseYamlList } from '../../../src/formats/yaml-list';

const parse = (text) => parseYamlList(text, 'keyspaces');

test.each([
  'keyspaces:\n  - name: a\n    start: 9007199254740993\n',
  '\uFEFFKeyspaces:\r\n  - Name: a\r\n    START: 9007199254740993\r\n\r\n',
  'keyspaces:\r  - name: a\r    start: 9007199254740993\r',
  '---\n# a bare list\n- {name: a, start: 9007199254740993}',
  '{\n\t"keyspaces": [{"name": "a", "start": 9007199254740993}]\n}',
])('%j reads the same, with every digit', (text) => {
  expect(parse(text)).toEqual([{ name: 'a', start: 9007199254740993n }]);
});

test.each(['007', '1.0', '1.10', '1e3', '0x10', '0o17'])('%s stays as it was written', (name) => {
  expect(parse(`- name: ${name}`)).toEqual([{ name }]);
});

test.each([
  ['', 'must hold a list under "keyspaces:"'],
  ['keyspaces: []\nversion: 1', 'and no other key'],
  ['- name: a\n  name: b', 'must be unique at line 2'],
  ['- name: a\n  Name: b', 'appears twice'],
  ['- name: a\n---\n- name: b', 'more than one YAML document'],
  ['- name: a\n  template: {time:yy}{counter:3}', 'at line 2'],
  ['- name: !env NAME', 'at line 1'],
])('%j is refused in one line', (text, cause) => {
  expect(() => parse(text)).toThrow(cause);
  expect(() => parse(text)).toThrow(/^.*$/);
});

const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join('\n');

describe.each([
  ['flow lists', (depth) => '['.repeat(depth) + ']'.repeat(depth)],
  ['flow maps', (depth) => `[${'{"a":'.repeat(depth - 1)}1${'}'.repeat(depth - 1)}]`],
  ['block lists on one line', (depth) => `${'- '.repeat(depth)}a`],
  ['indented block maps', (depth) => `-\n${lines(depth - 1, (i) => `${' '.repeat(i + 1)}a:`)}`],
  ['aliases', (depth) => lines(depth - 1, (i) => `- &a${i} [${i ? `*a${i - 1}` : ''}]`)],
])('nesting by %s', (_, nested) => {
  test('may be 32 levels deep', () => expect(parse(nested(32))).toBeInstanceOf(Array));

  test.each([33, 3_000])('is refused at %d levels', (depth) => {
    expect(() => parse(nested(depth))).toThrow('nested more than 32 levels deep');
  });
});

test.each([
  ['lists that are never closed', '['.repeat(1_000_000)],
  ['keys that are maps', '? '.repeat(100_000)],
  ['maps on one line', 'a: '.repeat(100_000)],
  ['a second document', `[]\n---\n${'['.repeat(100_000)}`],
  ['a list that holds itself', '&all [*all]'],
  ['a map that is merged into itself', '%YAML 1.1\n---\n- &entry {<<: *entry}'],
])('the limit on nesting holds for %s', (_, text) => {
  expect(() => parse(text)).toThrow('nested more than 32 levels deep');
});

test('brackets in text and comments are not nesting', () => {
  const name = '['.repeat(100);
  expect(parse(`- name: "${name}" # ${name}`)).toEqual([{ name }]);
});

test('an alias stands for the latest value with its name', () => {
  const text = '- &entry {a: &n 007}\n- {b: &n 2}\n- *entry\n- {c: *n}';
  expect(parse(text)).toEqual([{ a: '007' }, { b: 2n }, { a: '007' }, { c: 2n }]);
  expect(() => parse('- a: 1\n- a: *secret')).toThrow(/^(?!.*secret).*no anchor.* at line 2, column 6$/);
});

test('aliases that multiply are refused', () => {
  const text = lines(20, (i) => `- &a${i} [${i ? `*a${i - 1},`.repeat(3) : ''}]`);
  expect(() => parse(text)).toThrow('aliases repeat more than 100000 values');
});
