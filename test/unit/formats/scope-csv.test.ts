import { parseScopeCsv } from '../../../src/formats/scope-csv';

const read = (text: string) => parseScopeCsv(text).rows.map(({ scope, past }) => `${scope}=${past}`);

test.each([
  ['with a header', 'tenant,last\nacme,41\nglobex,7\n'],
  ['without a header or a last line end', 'acme,41\nglobex,7'],
  ['with semicolons and CRLF', 'Mandant;Nummer\r\nacme;41\r\nglobex;7\r\n'],
  ['with tabs', 'acme\t41\nglobex\t7\n'],
  ['with quotes', '"acme","41"\n"globex","7"\n'],
  ['with a byte order mark', '\uFEFFacme,41\nglobex,7\n'],
  ['with blank rows', '\n\ntenant;last\n;\nacme;41\n \nglobex;7\n;\n'],
  ['with an empty last column', 'acme,41,\nglobex,7,\n'],
  ['with mixed line ends', 'tenant,last\r\nacme,41\nglobex,7\r\n'],
  ['out of order, and with a repeated scope', 'globex,7\nacme,9\nacme,41\nacme,5\n'],
])('a file is read %s', (_, text) => {
  expect(read(text)).toEqual(['acme=41', 'globex=7']);
});

test('a scope keeps its commas, quotes and zeros, and a number keeps all its digits', () => {
  expect(read('007,1\n"Smith, ""J""",9223372036854775807\n')).toEqual([
    '007=1',
    'Smith, "J"=9223372036854775807',
  ]);
  expect(read('Smith, Jones;1\nTan, Lee;2\n')).toEqual(['Smith, Jones=1', 'Tan, Lee=2']);
});

test('the header is reported', () => {
  expect(parseScopeCsv('tenant,max\nacme,1').header).toBe('tenant, max');
  expect(parseScopeCsv('acme,1').header).toBeUndefined();
});

test.each([
  ['acme;41,00\nglobex;7,00\n', /row 1: .*"acme" must be plain digits.*"41,00"/],
  ['acme;1,200\nglobex;7,100\n', /row 1: .*"1,200"/],
  ['acme,1\nglobex,1.200\n', /row 2: .*"1.200"/],
  ['acme,1\nglobex,-1\n', /row 2: .*"-1"/],
  ['acme,9223372036854775808\n', /row 1: .*plain digits/],
  ['acme,INV-0041\n', /row 1: .*"INV-0041"/],
  ['acme,1\nglobex,\n', /row 2: .*plain digits/],
  ['acme,1\nglobex,2,3\n', /row 2: .*two columns/],
  ['acme,1\n globex,2\n', /row 2: .*begins or ends with a space/],
  ['acme,1\n,2\n', /row 2: "" is not a scope/],
  ['M\uFFFDller,1\n', /row 1: .*garbled/],
  ['acme,1\n"globex,2\n', /row 2: quoted field/],
  ['tenant,last\n', /no row/],
])('%j is refused', (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test.each(['NULL', '\\N', 'n/a', '#N/A', '#REF!', 'NaN'])('a first row with %s is no header', (cell) => {
  expect(() => read(`acme,${cell}\nglobex,7\n`)).toThrow(/row 1: the last number of "acme"/);
});
