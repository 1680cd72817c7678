import { z } from 'zod';
import { IdmintError, messageOf } from '../../base/errors';
import { parseYamlList } from '../../formats/yaml-list';

const MIN_TOKEN_LENGTH = 16;
const MAX_LABEL_LENGTH = 64;
const RATE_RULE = 'must be a whole number of IDs a second, and at least 1';

export const RIGHTS = ['issue', 'create', 'admin', 'monitor'] as const;
export type Right = (typeof RIGHTS)[number];

const tokenEntry = z
  .strictObject({
    name: z.string(),
    token: z
      .string()
      .regex(
        new RegExp(`^[!-~]{${MIN_TOKEN_LENGTH},}$`),
        `must be ${MIN_TOKEN_LENGTH} or more ASCII characters without spaces`,
      )
      .optional(),
    certificate: z.string().min(1).transform(foldName).optional(),
    rights: z.array(z.string().toLowerCase().pipe(z.enum(RIGHTS))).default(['issue']),
    keyspaces: z
      .array(z.string().regex(/^([\w.:-]+\*?|\*)$/, 'must be a name, or a prefix and "*"'))
      .optional(),
    rate: z.bigint(RATE_RULE).min(1n, RATE_RULE).transform(Number).optional(),
  })
  .refine(
    ({ token, certificate }) => (token === undefined) !== (certificate === undefined),
    'needs a token or a certificate, not both',
  )
  .refine(
    ({ rights, keyspaces }) => !rights.includes('monitor') || (keyspaces?.includes('*') ?? true),
    'the right monitor shows totals of all keyspaces, so it cannot be limited to some; give it an entry without keyspaces',
  )
  .refine(
    ({ rights, rate }) => rate === undefined || rights.includes('issue'),
    'a rate limits the IDs that are drawn, so it needs the right issue',
  );

export interface TokenEntry extends z.infer<typeof tokenEntry> {
  /** The name, made fit for the ledger and the metrics. Entries with one label are one caller. */
  readonly label: string;
}

export function parseTokensFile(text: string): TokenEntry[] {
  const credentials = new Set<string>();
  const rates = new Map<string, number | undefined>();
  return entriesOf(text).map((entry, index) => {
    const refuse = (why: string): IdmintError =>
      new IdmintError('INVALID_REQUEST', `entry ${index + 1}: ${why}`);
    const { data, error } = tokenEntry.safeParse(entry);
    if (!data) {
      const { code, path, message } = error.issues[0] as z.core.$ZodIssue;
      // The error does not name the unknown key, because it may be a token that was pasted in the wrong place.
      const known = 'has a key other than name, token, certificate, rights, keyspaces and rate';
      throw refuse(code === 'unrecognized_keys' ? known : `${path.join('.')} ${message}`.trim());
    }
    const credential = data.token ? `token ${data.token}` : `certificate ${data.certificate}`;
    if (credentials.has(credential)) throw refuse('an earlier entry has the same token or certificate');
    credentials.add(credential);
    const label = data.name.slice(0, MAX_LABEL_LENGTH).replace(/[\p{Cc}\p{Cs}]/gu, ' ');
    if (data.rights.includes('issue')) {
      if (rates.has(label) && rates.get(label) !== data.rate)
        throw refuse(
          'an earlier entry has the same name and another rate; entries with one name share one rate',
        );
      rates.set(label, data.rate);
    }
    return { ...data, label };
  });
}

/** It replaces the parser's own errors, which may quote a token. */
function entriesOf(text: string): unknown[] {
  try {
    return parseYamlList(text, 'tokens');
  } catch (error) {
    if (error instanceof IdmintError && error.reason === 'LIMIT_REACHED') throw error;
    const [place = ''] = / at line \d+, column \d+$/.exec(messageOf(error)) ?? [];
    throw new IdmintError(
      'INVALID_REQUEST',
      `cannot be read${place}; it must be YAML or JSON with one list under "tokens:", each key once, and quotes around a token that has symbols`,
    );
  }
}

/** Letter case counts in a URI's path, and nowhere else. */
export function foldName(name: string): string {
  return name.replace(/^(?:[^/]*\/\/)?[^/]*/, (start) => start.toLowerCase());
}
