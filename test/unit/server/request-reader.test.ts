import fc from 'fast-check';
import { MAX_REQUEST_BYTES, RequestReader } from '../../../src/server/redis/request-reader';
import { holds, mutated, unlessRefused } from '../seeded';

const frameOf = (words: string[]) =>
  `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;

/** All requests in the bytes, which arrive in pieces of these sizes in turn. "refused" ends the list. */
function read(text: string, sizes = [text.length]) {
  const bytes = Buffer.from(text, 'latin1');
  const reader = new RequestReader();
  const requests: unknown[] = [];
  const finished = unlessRefused(() => {
    for (let at = 0, i = 0; at < bytes.length; at += sizes[i++ % sizes.length]) {
      reader.push(bytes.subarray(at, at + sizes[i % sizes.length]));
      for (let words = reader.next(); words; words = reader.next()) requests.push(words);
    }
    return true;
  });
  return finished ? requests : [...requests, 'refused'];
}

/** The whole requests at the front, by the simplest reading of the protocol. */
function naiveRead(text: string) {
  const requests: string[][] = [];
  let rest = text;
  const cut = (pattern: RegExp) => {
    const match = pattern.exec(rest);
    rest = rest.slice(match?.[0].length);
    return match?.[1];
  };
  for (;;) {
    const words: string[] = [];
    if (rest[0] === '*') {
      const count = cut(/^\*(\d+)\r\n/);
      if (count === undefined) return requests;
      while (words.length < Number(count)) {
        const length = Number(cut(/^\$(\d+)\r\n/) ?? MAX_REQUEST_BYTES);
        const word = length < MAX_REQUEST_BYTES ? cut(RegExp(`^(.{${length}})\r\n`, 's')) : undefined;
        if (word === undefined) return requests;
        words.push(word);
      }
    } else {
      const line = cut(/^([\t\r !#-&(-~\x80-\xff]*)\n/);
      if (line === undefined) return requests;
      words.push(...line.split(/[\t\r ]/).filter(Boolean));
    }
    if (words.length > 0) requests.push(words);
  }
}

const anyBytes = fc.uint8Array({ maxLength: 12 }).map((bytes) => Buffer.from(bytes).toString('latin1'));
const framed = fc
  .array(fc.oneof(anyBytes, fc.constantFrom('INCR', 'a', 'b', '\r\n', '*1\r\n$1\r\na')), {
    minLength: 1,
    maxLength: 3,
  })
  .map((words) => ({ words, text: frameOf(words) }));
const inline = fc
  .tuple(
    fc.array(fc.constantFrom('INCR', 'a', 'b', '\xc3\xa9'), { minLength: 1, maxLength: 3 }),
    fc.constantFrom('\n', '\r\n', ' \r\n\r\n'),
  )
  .map(([words, end]) => ({ words, text: words.join(' ') + end }));
/** Requests often repeat, which the reader serves without decoding them again. */
const pipelines = fc
  .array(fc.tuple(fc.oneof(framed, inline), fc.integer({ min: 1, max: 3 })), { maxLength: 8 })
  .map((runs) => runs.flatMap(([request, count]) => new Array<typeof request>(count).fill(request)));
const textOf = (requests: { text: string }[]) => requests.map(({ text }) => text).join('');
const pieces = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 10, max: 400 })), {
  minLength: 1,
});

test('requests come out byte for byte and in order, however they are cut into packets', () => {
  holds(
    fc.property(pipelines, pieces, (requests, sizes) => {
      expect(read(textOf(requests), sizes)).toEqual(requests.map(({ words }) => words));
    }),
    500,
  );
});

test('damaged input gives the requests before the damage and at most a refusal, however it is cut', () => {
  const junk = [
    '*',
    '$',
    '\r',
    '\n',
    '\r\n',
    '-1',
    '0',
    '99999999999',
    ':1\r\n',
    '*1\r\n',
    '*0\r\n',
    '\0',
    '"',
  ];
  const damaged = mutated(pipelines.map(textOf), junk).map((text) =>
    Buffer.from(text, 'latin1').toString('latin1'),
  );
  holds(
    fc.property(damaged, pieces, (text, sizes) => {
      const whole = read(text);
      expect(whole.filter((request) => request !== 'refused')).toEqual(naiveRead(text));
      expect(read(text, sizes)).toEqual(whole);
    }),
    2_000,
  );
});

test('a long pipeline of different requests keeps its order', () => {
  const requests = Array.from({ length: 2_000 }, (_, i) => ['INCR', `chat:${i}`]);
  expect(read(requests.map(frameOf).join(''))).toEqual(requests);
});

test.each([
  ['a huge array', '*30000000\r\n'],
  ['a huge string', '*1\r\n$30000000\r\n'],
  ['nested arrays', '*1\r\n*1\r\n'],
  ['a negative length', '*-1\r\n'],
  ['a string that is longer than it says', '*1\r\n$1\r\nab\r\n'],
  ['endless zeros', `*${'0'.repeat(MAX_REQUEST_BYTES)}`],
  ['many strings that pass the limit together', `*9000\r\n${'$1\r\na\r\n'.repeat(3_000)}`],
  ['an endless line', 'a'.repeat(MAX_REQUEST_BYTES)],
  ['the start of a TLS handshake', '\x16\x03\x01'],
])('%s is refused without waiting for more', (_, text) => {
  expect(read(`PING\r\n${text}`)).toEqual([['PING'], 'refused']);
});

test('a request may have exactly the limit', () => {
  const word = 'a'.repeat(MAX_REQUEST_BYTES - '*1\r\n$12345\r\n\r\n'.length);
  expect(read(frameOf([word]), [1_000])).toEqual([[word]]);
  expect(read(frameOf([`${word}a`]), [1_000])).toEqual(['refused']);
});
