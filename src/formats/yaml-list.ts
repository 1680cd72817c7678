import {
  CST,
  type Document,
  isAlias,
  isCollection,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  parseDocument,
  visit,
  type YAMLError,
} from 'yaml';
import { IdmintError } from '../base/errors';
import { MAX_NESTING, TOO_DEEP } from '../base/nesting';

const MAX_REPEATED_VALUES = 100_000;

/** The message must quote nothing from the file. */
const pastLimit = (message: string): IdmintError => new IdmintError('LIMIT_REACHED', message);

/**
 * Reads YAML or JSON that is a list of maps, bare or under `key`. Keys come back in lower case,
 * and whole numbers as `bigint`, so that they keep every digit.
 */
export function parseYamlList(text: string, key: string): unknown[] {
  const source = text.replace(/\r\n?/g, '\n');
  refuseDeepSource(source);
  const lineCounter = new LineCounter();
  // The library must not print its warnings, because they quote the file.
  const document = parseDocument(source, { intAsBigInt: true, lineCounter, logLevel: 'error' });
  const [problem] = [...document.errors, ...document.warnings];
  if (problem) throw new IdmintError('INVALID_REQUEST', describe(problem));
  expandAliases(document, lineCounter);
  visit(document, {
    Scalar(_, scalar) {
      // Keep a number as it was written: the name 007 is not the name 7.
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

/** `parseDocument` recurses, and a stack overflow there can abort the process. So this goes token by token. */
function refuseDeepSource(source: string): void {
  const parser = new Parser();
  for (const token of new Lexer().lex(source)) {
    Array.from(parser.next(token));
    if (parser.stack.filter(CST.isCollection).length > MAX_NESTING) throw pastLimit(`it is ${TOO_DEEP}`);
  }
}

/** Puts each alias's value in its place. Aliases can nest and multiply values in a text that looks flat. */
function expandAliases(document: Document, lineCounter: LineCounter): void {
  const anchors = new Map<string, Node>();
  const seen = new Set<Node>();
  let repeated = 0;
  visit(document, {
    Node(_, node, path) {
      if (isAlias(node)) {
        // `visit` goes on into the value that is returned.
        if (anchors.has(node.source)) return anchors.get(node.source);
        const { line, col } = lineCounter.linePos(node.range?.[0] ?? 0);
        throw new IdmintError(
          'INVALID_REQUEST',
          `a value that starts with "*" names no anchor, and may need quotes, at line ${line}, column ${col}`,
        );
      }
      if (isCollection(node) && path.filter(isCollection).length >= MAX_NESTING)
        throw pastLimit(`it is ${TOO_DEEP}`);
      if (seen.has(node)) repeated++;
      else if (node.anchor) anchors.set(node.anchor, node);
      if (repeated > MAX_REPEATED_VALUES)
        throw pastLimit(`its aliases repeat more than ${MAX_REPEATED_VALUES} values`);
      seen.add(node);
      return undefined;
    },
  });
}

function describe({ code, message, linePos }: YAMLError): string {
  if (code === 'MULTIPLE_DOCS') return 'it holds more than one YAML document';
  // The message about a tag quotes the file, which may hold secrets. So do all lines of any message after the first.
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
    throw new IdmintError('INVALID_REQUEST', 'a key appears twice, in different letter case');
  }
  return lowered;
}
