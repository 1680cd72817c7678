import fc from 'fast-check';
import {
  cutRows,
  findValue,
  forEachRow,
  justAfter,
  mergeRows,
  seek,
} from '../../../src/allocation/tables/rows';
import { holds } from '../seeded';
import { anyKey, anyValue, rowsOf } from './table-model';

const anyMap = fc.array(fc.tuple(anyKey, anyValue), { maxLength: 40 }).map((pairs) => new Map(pairs));

test('rows are visited in the order of their keys, each with its value', () => {
  holds(
    fc.property(anyMap, (map) => {
      const visited = [];
      forEachRow(rowsOf(map), (key, value) => visited.push([key, value]));
      const keys = [...map.keys()].filter((key) => map.get(key)).sort();
      expect(visited).toEqual(keys.map((key) => [key, map.get(key)]));
    }),
  );
});

test('a key finds the value that a Map has for it, even if it is the beginning of another key', () => {
  holds(
    fc.property(anyMap, anyKey, (map, other) => {
      const rows = rowsOf(map);
      for (const key of [other, ...map.keys()]) expect(findValue(rows, key)).toBe(map.get(key) ?? '');
    }),
  );
});

test('a search stops after the rows below the key, and just after the key it skips that row too', () => {
  holds(
    fc.property(anyMap, anyKey, (map, other) => {
      const rows = rowsOf(map);
      for (const key of [other, ...map.keys()]) {
        expect(rows.slice(0, seek(rows, key))).toBe(rowsOf(map, (each) => each < key));
        expect(rows.slice(seek(rows, justAfter(key)))).toBe(rowsOf(map, (each) => each > key));
      }
    }),
  );
});

test('merging adds, replaces and deletes rows as a Map does', () => {
  holds(
    fc.property(anyMap, anyMap, (map, changes) => {
      expect(
        mergeRows(
          rowsOf(map),
          Array.from(changes, ([key, value]) => ({ key, value })),
        ),
      ).toBe(rowsOf(new Map([...map, ...changes])));
    }),
  );
});

test('cutting keeps every row whole, and a piece passes the limit by less than its last row', () => {
  holds(
    fc.property(anyMap, fc.integer({ min: 1, max: 100 }), (map, most) => {
      const rows = rowsOf(map);
      const pieces = cutRows(rows, most);
      expect(pieces.join('')).toBe(rows);
      if (rows === '') return void expect(pieces).toEqual(['']);
      for (const piece of pieces) {
        expect(piece.at(-1)).toBe('\n');
        expect(piece.lastIndexOf('\n', piece.length - 2) + 1).toBeLessThan(most);
      }
    }),
  );
});
