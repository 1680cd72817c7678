import { hash } from 'node:crypto';
import type { PeerCertificate } from 'node:tls';
import { z } from 'zod';
import { IdmintError, messageOf, quote } from '../../base/errors';
import { parseYamlList } from '../../formats/yaml-list';

const MIN_TOKEN_LENGTH = 16;
const MAX_LABEL_LENGTH = 64;

const RIGHTS = ['issue', 'admin', 'monitor'] as const;
export type Right = (typeof RIGHTS)[number];

export interface Caller {
  /** For messages. */
  readonly name: string;
  /** For the ledger. */
  readonly label: string;
  readonly rights: readonly Right[];
  /** Names, or prefixes that end in "*". If it is absent, the caller may use all keyspaces. */
  readonly keyspaces?: readonly string[];
  /** Another node of this cluster. */
  readonly peer?: boolean;
}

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
  })
  .refine(
    ({ token, certificate }) => (token === undefined) !== (certificate === undefined),
    'needs a token or a certificate, not both',
  )
  .refine(
    ({ rights, keyspaces }) => !rights.includes('monitor') || (keyspaces?.includes('*') ?? true),
    'the right monitor shows totals of all keyspaces, so it cannot be limited to some; give it an entry without keyspaces',
  );

const LOCAL: Caller = { name: 'a local caller', label: 'local', rights: RIGHTS };
const ANYONE: Caller = { name: 'a caller without a token', label: 'anonymous', rights: ['issue'] };
const PEER: Caller = { name: 'a node', label: '', rights: ['issue'], peer: true };

const digest = (secret: string): string => hash('sha256', secret);

export function mayUse({ keyspaces }: Caller, keyspace: string): boolean {
  if (!keyspaces) return true;
  for (const entry of keyspaces)
    if (entry.endsWith('*') ? keyspace.startsWith(entry.slice(0, -1)) : entry === keyspace) return true;
  return false;
}

export function requireRight(caller: Caller, right: Right): void {
  if (caller.rights.includes(right)) return;
  if (caller === ANYONE)
    throw new IdmintError('NO_CREDENTIAL', 'this call needs a token or a certificate with admin rights');
  throw new IdmintError('NOT_ALLOWED', `${caller.name} has no ${right} rights`);
}

/** @param keyspace absent for a call that concerns the whole cluster */
export function authorize(caller: Caller, right: Right, keyspace?: string): void {
  requireRight(caller, right);
  if (mayUse(caller, keyspace ?? '')) return;
  const what =
    keyspace === undefined ? 'is limited to some keyspaces' : `may not use keyspace ${quote(keyspace)}`;
  throw new IdmintError('NOT_ALLOWED', `${caller.name} ${what}`);
}

export interface AccessOptions {
  /** Whether any listener can be reached from beyond loopback. */
  readonly exposed: boolean;
  readonly allowAnonymous: boolean;
  /** Whether every caller needs a verified certificate, with a token or without. */
  readonly mutualTls?: boolean;
  peerSecret(): string;
}

/** Who is calling, for every transport. */
export class Access {
  /** Changes with the tokens, so that a stream knows to ask again. */
  revision = 0;
  /** The key is the token's digest, so that the time of a look-up reveals nothing about any token. */
  private byToken?: Map<string, Caller>;
  private byCertificate = new Map<string, Caller>();

  constructor(private readonly options: AccessOptions) {}

  /** Whether callers get rights just for being on this machine. */
  get local(): boolean {
    return !this.options.exposed && (!this.byToken || this.options.allowAnonymous);
  }

  get mutualTls(): boolean {
    return this.options.mutualTls ?? false;
  }

  /** Replaces all tokens with those of a tokens file, or throws and changes nothing. */
  load(text: string): void {
    const byToken = new Map<string, Caller>();
    const byCertificate = new Map<string, Caller>();
    entriesOf(text).forEach((entry, index) => {
      const refuse = (why: string): IdmintError =>
        new IdmintError('INVALID_REQUEST', `entry ${index + 1}: ${why}`);
      const { data, error } = tokenEntry.safeParse(entry);
      if (!data) {
        const { code, path, message } = error.issues[0] as z.core.$ZodIssue;
        // The error does not name the unknown key, because it may be a token that was pasted in the wrong place.
        const known = 'has a key other than name, token, certificate, rights and keyspaces';
        throw refuse(code === 'unrecognized_keys' ? known : `${path.join('.')} ${message}`.trim());
      }
      const [callers, key] = data.token
        ? [byToken, digest(data.token)]
        : [byCertificate, data.certificate as string];
      if (callers.has(key)) throw refuse('an earlier entry has the same token or certificate');
      const label = data.name.slice(0, MAX_LABEL_LENGTH).replace(/[\p{Cc}\p{Cs}]/gu, ' ');
      callers.set(key, { name: quote(data.name), label, rights: data.rights, keyspaces: data.keyspaces });
    });
    this.byToken = byToken;
    this.byCertificate = byCertificate;
    this.revision++;
  }

  /** @param certificate returns the client's certificate only if it was verified */
  identify(token: string | undefined, certificate: () => PeerCertificate | undefined): Caller {
    if (!this.byToken && !this.options.exposed) return LOCAL;
    if (token !== undefined && this.byToken) {
      const caller = this.byToken.get(digest(token));
      if (caller) return caller;
      throw new IdmintError('NO_CREDENTIAL', 'the token is not known');
    }
    const presented = certificate();
    const holder = this.holderOf(presented);
    if (holder) return holder;
    // With a tokens file, a certificate that it does not list is refused. It would be a way round a token's limits.
    if (this.options.allowAnonymous || (presented && !this.byToken)) return ANYONE;
    throw new IdmintError('NO_CREDENTIAL', 'this server needs a token or a client certificate that it knows');
  }

  /** Whether a scrape may show every figure. It needs no credential, but a token that it brings must be valid. */
  mayMonitor(token: string | undefined, certificate: PeerCertificate | undefined): boolean {
    if (!this.byToken) return !this.options.exposed;
    if (token === undefined) return this.holderOf(certificate)?.rights.includes('monitor') ?? false;
    this.requireCertificate(certificate);
    return this.identify(token, () => certificate).rights.includes('monitor');
  }

  /** gRPC's TLS handshake already requires the certificate. HTTP's does not, so that probes can get in. */
  requireCertificate(certificate: PeerCertificate | undefined): void {
    if (this.mutualTls && !certificate)
      throw new IdmintError('NO_CREDENTIAL', 'this server needs a client certificate from its authority');
  }

  identifyPeer(secret: string): Caller {
    if (digest(secret) === digest(this.options.peerSecret())) return PEER;
    throw new IdmintError('NO_CREDENTIAL', 'only the nodes of this cluster may make this call');
  }

  private holderOf(certificate: PeerCertificate | undefined): Caller | undefined {
    for (const name of certificate ? namesOf(certificate) : []) {
      const caller = this.byCertificate.get(name);
      if (caller) return caller;
    }
    return undefined;
  }
}

/** The token of an Authorization header: a bearer's, or the password that a browser asked for. */
export function tokenOf(authorization: string | undefined): string | undefined {
  if (authorization === undefined) return undefined;
  const [scheme = '', value = ''] = authorization.trim().split(/ +/);
  if (scheme.toLowerCase() === 'basic')
    return Buffer.from(value, 'base64')
      .toString()
      .replace(/^[^:]*:/, '');
  return scheme.toLowerCase() === 'bearer' ? value : '';
}

/** Parses a tokens file. It replaces the parser's own errors, which may quote a token. */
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
function foldName(name: string): string {
  return name.replace(/^(?:[^/]*\/\/)?[^/]*/, (start) => start.toLowerCase());
}

function namesOf({ subject, subjectaltname = '' }: PeerCertificate): string[] {
  // Node quotes and escapes a name that holds a comma, so this split cannot be misled.
  const alternatives = subjectaltname
    .split(', ')
    .flatMap((entry) => /^(?:DNS|URI):(.*)/.exec(entry)?.[1] ?? []);
  return [...alternatives, ...[subject?.CN ?? []].flat()].map(foldName);
}
