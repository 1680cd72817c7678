import { parseYamlList } from '../../src/core/yaml-list';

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
  ['- name: a\n  Name: b', 'stands twice'],
  ['- name: a\n---\n- name: b', 'more than one YAML document'],
  ['- name: a\n  template: {time:yy}{counter:3}', 'at line 2'],
  ['- name: !env NAME', 'at line 1'],
])('%j is refused in one line', (text, cause) => {
  expect(() => parse(text)).toThrow(cause);
  expect(() => parse(text)).toThrow(/^.*$/);
});
