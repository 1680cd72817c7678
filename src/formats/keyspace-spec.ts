import { z } from 'zod';
import { about, invalidDefinition, quote } from '../base/errors';
import { MAX_ID } from '../base/limits';
import { dayOfDate, RESETS } from './calendar';
import { parseRemember } from './remember';
import { DATABASE_NAME, parseInt63 } from './values';

export const KINDS = ['snowflake', 'sequence', 'code', 'uuid'] as const;
export type Kind = (typeof KINDS)[number];

const MAX_SPREAD = 10_000;

/** Flags, files and gRPC give the same setting as a string, a number or a bigint. */
const text = z
  .union([z.string(), z.bigint(), z.int()], {
    error: (issue) => (issue.input === undefined ? 'is missing' : 'must be text or a whole number'),
  })
  .transform(String)
  .pipe(z.string().max(200, 'may have 200 characters at most'));
const lowerCase = text.transform((value) => value.trim().toLowerCase());

/** A whole number, kept in decimal so that it loses no digit. */
const decimal = (least: bigint, most: bigint): z.ZodType<string> =>
  text
    .refine((value) => {
      const number = parseInt63(value);
      return number !== undefined && number >= least && number <= most;
    }, `must be a whole number from ${least} to ${most}`)
    .transform((value) => BigInt(value).toString());
const small = (least: number, most: number): z.ZodType<number> =>
  decimal(BigInt(least), BigInt(most)).transform(Number);
const flag = z.boolean('must be true or false');

const databaseText = text.refine(
  (value) => /^\P{Cc}+$/u.test(value),
  'must be text without control characters',
);
/** Its error leaves the value out, which may be a URL with a password. */
const counter = databaseText.refine((value) => {
  const [database = '', ...key] = value.split('/');
  return DATABASE_NAME.test(database) && (key.length === 0 || key.join('/') !== '');
}, 'must be DATABASE/KEY, where DATABASE is a name from idmint serve --database');

const schema = z.strictObject({
  name: text,
  kind: lowerCase.pipe(z.enum(KINDS, `must be one of ${KINDS.join(', ')}`)).optional(),
  spread: lowerCase
    .refine(
      (value) => value === 'all' || (/^[1-9]\d*$/.test(value) && Number(value) <= MAX_SPREAD),
      `must be "all" or a number from 1 to ${MAX_SPREAD}`,
    )
    .optional(),
  layout: text.optional(),
  tick: text.optional(),
  epoch: text.optional(),
  datacenter: small(0, 2 ** 30).optional(),
  workers: text.optional(),
  start: decimal(1n, MAX_ID).optional(),
  step: decimal(1n, MAX_ID).optional(),
  max: decimal(1n, MAX_ID).optional(),
  strict: flag.optional(),
  scramble: flag.optional(),
  scoped: flag.optional(),
  maxScopes: small(1, 1_000_000_000).optional(),
  gapless: flag.optional(),
  remember: lowerCase
    .refine(
      (value) => parseRemember(value) > 0,
      'must be "forever", or a duration such as 90s, 15m, 12h, 30d or 10y',
    )
    .optional(),
  receiptRoom: small(1, 1_000_000).optional(),
  counter: counter.optional(),
  preset: lowerCase.pipe(z.literal('leaf', 'must be leaf')).optional(),
  table: databaseText.optional(),
  keyColumn: databaseText.optional(),
  valueColumn: databaseText.optional(),
  stores: lowerCase.pipe(z.enum(['last-used', 'next-free'], 'must be last-used or next-free')).optional(),
  template: z
    .unknown()
    .refine((value) => typeof value !== 'object' || value === null, 'must be text; in YAML, put it in quotes')
    .pipe(text as z.ZodType<string>)
    .optional(),
  zone: text.optional(),
  continues: text.optional(),
  reset: lowerCase.pipe(z.enum(RESETS, `must be one of ${RESETS.join(', ')}`)).optional(),
  // The year 2001 has no 29 February, which could not start every year.
  yearStarts: text
    .refine(
      (value) => dayOfDate(`2001-${value}`) !== undefined,
      'must be a day of every year, as MM-DD, such as 04-01',
    )
    .optional(),
  dayStarts: text
    .refine(
      (value) => /^([01]\d|2[0-3]):[0-5]\d$/.test(value),
      'must be a time of day, as HH:MM, such as 04:00',
    )
    .optional(),
  alphabet: text.optional(),
  prefix: text
    .refine((value) => /^[!-~]{1,63}$/.test(value), 'must be 1 to 63 ASCII characters, without spaces')
    .optional(),
  format: lowerCase.pipe(z.enum(['ulid', 'typeid'], 'must be ulid or typeid')).optional(),
  shards: small(1, 1_000_000).optional(),
  version: small(0, 15)
    .pipe(z.literal([4, 7], 'must be 7 or 4'))
    .optional(),
});

/** A keyspace's settings as a user gave them: each is well formed, but they may not fit together. */
export type KeyspaceSpec = z.infer<typeof schema>;

export function parseSpec(input: unknown): KeyspaceSpec {
  const { data, error } = schema.safeParse(respell(input));
  if (data) return data;
  const issue = error.issues[0] as z.core.$ZodIssue;
  if (issue.code === 'unrecognized_keys') {
    const known = Object.keys(schema.shape).join(', ');
    throw invalidDefinition(`${quote(issue.keys.join(', '))} is not a setting; the settings are ${known}`);
  }
  const message =
    issue.path.length > 0
      ? `${issue.path.join('.')} ${issue.message}`
      : 'a keyspace must be a map of settings, such as name and kind';
  throw invalidDefinition(message);
}

const SPELLINGS = new Map(Object.keys(schema.shape).map((key) => [key.toLowerCase(), key]));

/** A file may write `keyColumn` as its flag or its proto field is written, and in any letter case. */
function respell(input: unknown): unknown {
  if (typeof input !== 'object' || input === null || Array.isArray(input)) return input;
  const entries = Object.entries(input).map(([key, value]) => [
    SPELLINGS.get(key.replace(/[-_]/, '').toLowerCase()) ?? key,
    value,
  ]);
  if (new Set(entries.map(([key]) => key)).size < entries.length)
    throw invalidDefinition('a setting is given twice, in different spellings');
  return Object.fromEntries(entries);
}

export function parseSpecs(inputs: readonly unknown[]): KeyspaceSpec[] {
  const names = new Set<string>();
  return inputs.map((input, index) => {
    const name = (input as { name?: unknown } | null)?.name;
    const spec = about(typeof name === 'string' ? `keyspace ${quote(name)}` : `entry ${index + 1}`, () =>
      parseSpec(input),
    );
    if (names.has(spec.name)) throw invalidDefinition(`keyspace ${quote(spec.name)} is declared twice`);
    names.add(spec.name);
    return spec;
  });
}

/** Only the settings that have a value. A definition lists no others, so that older records stay as they are. */
export function given<T extends Partial<KeyspaceSpec>>(settings: T): Partial<T> {
  return Object.fromEntries(
    Object.entries(settings).filter(([, value]) => value !== undefined),
  ) as Partial<T>;
}
