import { parseDocument, visit, type YAMLError } from 'yaml';
import { IdmintError } from './errors';

/**
 * Reads YAML or JSON that is a list of maps, bare or under `key`. Keys come back in lower case,
 * and whole numbers as `bigint`, so that they keep every digit.
 */
export function parseYamlList(text: string, key: string): unknown[] {
  const document = parseDocument(text.replace(/\r\n?/g, '\n'), { intAsBigInt: true });
  const [problem] = [...document.errors, ...document.warnings];
  if (problem) throw new IdmintError('INVALID_REQUEST', describe(problem));
  visit(document, {
    Scalar(_, scalar) {
      // The name 007 is not 7.
      const isNumber = typeof scalar.value === 'number' || typeof scalar.value === 'bigint';
      if (isNumber && `${scalar.value}` !== scalar.source) scalar.value = scalar.source;
    },
  });
  const top = lowerKeys(document.toJS());
  const onlyKey = isMap(top) && Object.keys(top).join() === key;
  const list = onlyKey ? top[key] : top;
  if (!Array.isArray(list))
    throw new IdmintError('INVALID_REQUEST', `it must hold a list under "${key}:", and no other key`);
  return list.map(lowerKeys);
}

function describe({ code, message, linePos }: YAMLError): string {
  if (code === 'MULTIPLE_DOCS') return 'it holds more than one YAML document';
  // A tag's message and all lines after the first quote the file, which may hold secrets.
  if (code === 'TAG_RESOLVE_FAILED')
    return `a value that starts with "!" needs quotes, at line ${linePos?.[0].line}`;
  return message.replace(/:?\n.*/s, '');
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
