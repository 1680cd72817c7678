import fc from 'fast-check';

/** Few letters, so that keys meet and begin with each other. The last two sort differently in UTF-8 and UTF-16. */
const letter = fc.constantFrom('a', 'b', ' ', '\f', 'é', '東', '\uff5e', '🦊');

export const anyKey = fc.string({ unit: letter, minLength: 1, maxLength: 3 });
/** An empty one deletes its key. */
export const anyValue = fc.oneof(
  fc.constant(''),
  fc.string({ unit: letter, maxLength: 8 }),
  fc.nat().map(String),
);

/** The rows that a table with this content has, written without the code under test. */
export const rowsOf = (map: ReadonlyMap<string, string>, wanted = (_key: string) => true) =>
  [...map.keys()]
    .filter((key) => map.get(key) && wanted(key))
    .sort()
    .map((key) => `${key}\t${map.get(key)}\n`)
    .join('');
