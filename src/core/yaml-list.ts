import { parseDocument } from 'yaml';
import { IdmintError } from './errors';

/**
 * Reads YAML or JSON that is a list of maps, bare or under `key`. Keys come back in lower case,
 * and whole numbers as `bigint`, so that they keep every digit.
 */
export function parseYamlList(text: string, key: string): unknown[] {
  const document = parseDocument(text, { intAsBigInt: true });
  const [error] = document.errors;
  // Only the first line: the rest quotes the file, which may hold secrets.
  if (error) throw new IdmintError('INVALID_REQUEST', error.message.replace(/:?\n.*/s, ''));
  const top = lowerKeys(document.toJS());
  const onlyKey = isMap(top) && Object.keys(top).join() === key;
  const list = onlyKey ? top[key] : top;
  if (!Array.isArray(list))
    throw new IdmintError('INVALID_REQUEST', `it must hold a list under "${key}:", and no other key`);
  return list.map(lowerKeys);
}

const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function lowerKeys(value: unknown): unknown {
  if (!isMap(value)) return value;
  const lowered = Object.fromEntries(Object.entries(value).map(([key, item]) => [key.toLowerCase(), item]));
  if (Object.keys(lowered).length < Object.keys(value).length) {
    throw new IdmintError('INVALID_REQUEST', 'a key stands twice, in different letter case');
  }
  return lowered;
}
