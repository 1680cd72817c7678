import { hash } from 'node:crypto';
import type { PeerCertificate } from 'node:tls';
import type { Clock } from '../../base/environment';
import { IdmintError, quote } from '../../base/errors';
import type { RateMeter } from '../../base/rate-meter';
import type { CallerCounts } from '../../monitoring/caller-counts';
import { RateLimit } from './rate-limit';
import { foldName, parseTokensFile, RIGHTS, type Right } from './tokens-file';

export interface Caller {
  /** For messages. */
  readonly name: string;
  /** For the ledger, the metrics and the status. */
  readonly label: string;
  readonly rights: readonly Right[];
  /** Names, or prefixes that end in "*". If it is absent, the caller may use all keyspaces. */
  readonly keyspaces?: readonly string[];
  /** Another node of this cluster. */
  readonly peer?: boolean;
  /** Whether a credential could give it more rights. */
  readonly anonymous?: boolean;
  /** Counts its IDs. A forwarding node has none, because it has already counted those IDs itself. */
  readonly issued?: RateMeter;
  readonly limit?: RateLimit;
}

const LOCAL: Caller = { name: 'a local caller', label: 'local', rights: RIGHTS };
const ANYONE: Caller = {
  name: 'a caller without a token',
  label: 'anonymous',
  rights: ['issue'],
  anonymous: true,
};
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
  throw lacking(caller, right);
}

function lacking(caller: Caller, rights: string): IdmintError {
  return caller.anonymous
    ? new IdmintError('NO_CREDENTIAL', `this call needs a token or a certificate with ${rights} rights`)
    : new IdmintError(
        'NOT_ALLOWED',
        `${caller.name} has no ${rights} rights; use another token, or add them in the tokens file`,
      );
}

/** For a call that needs either `admin` or a lesser right. Returns the right that the caller uses. */
export function adminOr<Lesser extends Right>(caller: Caller, lesser: Lesser): 'admin' | Lesser {
  if (caller.rights.includes('admin')) return 'admin';
  if (caller.rights.includes(lesser)) return lesser;
  throw lacking(caller, `${lesser} or admin`);
}

/** @param keyspace absent for a call that concerns the whole cluster */
export function authorize(caller: Caller, right: Right, keyspace?: string): void {
  requireRight(caller, right);
  if (mayUse(caller, keyspace ?? '')) return;
  const what =
    keyspace === undefined
      ? 'is limited to some keyspaces, but this call needs all of them'
      : `may not use keyspace ${quote(keyspace)}`;
  throw new IdmintError('NOT_ALLOWED', `${caller.name} ${what}; check its keyspaces in the tokens file`);
}

/** For everything that shows the status, and changes nothing. */
export function authorizeStatus(caller: Caller): void {
  authorize(caller, adminOr(caller, 'monitor'));
}

export interface AccessOptions {
  readonly clock: Clock;
  readonly counts: CallerCounts;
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
  private limits = new Map<string, RateLimit>();
  private localCaller?: Caller;
  private anyone?: Caller;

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
    const { clock, counts } = this.options;
    const entries = parseTokensFile(text);
    const earlierLimits = this.limits;
    this.byToken = new Map();
    this.byCertificate = new Map();
    this.limits = new Map();
    for (const { token, certificate, label, rights, keyspaces, rate, ...entry } of entries) {
      const name = quote(entry.name);
      let limit: RateLimit | undefined;
      if (rate !== undefined) {
        // The bucket is kept, or each reload would give every caller a full one.
        limit = this.limits.get(label) ?? earlierLimits.get(label) ?? new RateLimit(clock, name, rate);
        limit.setRate(rate);
        this.limits.set(label, limit);
      }
      const issued = rights.includes('issue') ? counts.meterOf(label) : undefined;
      const caller = { name, label, rights, keyspaces, issued, limit };
      if (token) this.byToken.set(digest(token), caller);
      else this.byCertificate.set(certificate as string, caller);
    }
    counts.keepOnly(new Set([ANYONE.label, ...entries.map(({ label }) => label)]));
    this.revision++;
  }

  /** @param certificate returns the client's certificate only if it was verified */
  identify(token: string | undefined, certificate: () => PeerCertificate | undefined): Caller {
    if (!this.byToken && !this.options.exposed) {
      this.localCaller ??= this.counted(LOCAL);
      return this.localCaller;
    }
    if (token !== undefined && this.byToken) {
      const caller = this.byToken.get(digest(token));
      if (caller) return caller;
      throw new IdmintError('NO_CREDENTIAL', "the token is not known; use one from the server's tokens file");
    }
    const presented = certificate();
    const holder = this.holderOf(presented);
    if (holder) return holder;
    // With a tokens file, a certificate that it does not list is refused. It could bypass a token's limits.
    if (this.options.allowAnonymous || (presented && !this.byToken)) {
      this.anyone ??= this.counted(ANYONE);
      return this.anyone;
    }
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
      throw new IdmintError(
        'NO_CREDENTIAL',
        'this server needs a client certificate that is signed by an authority that it trusts',
      );
  }

  identifyPeer(secret: string): Caller {
    if (digest(secret) === digest(this.options.peerSecret())) return PEER;
    throw new IdmintError('NO_CREDENTIAL', 'only the nodes of this cluster may make this call');
  }

  private counted(caller: Caller): Caller {
    return { ...caller, issued: this.options.counts.meterOf(caller.label) };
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

function namesOf({ subject, subjectaltname = '' }: PeerCertificate): string[] {
  // Node quotes and escapes a name that holds a comma, so this split cannot be misled.
  const alternatives = subjectaltname
    .split(', ')
    .flatMap((entry) => /^(?:DNS|URI):(.*)/.exec(entry)?.[1] ?? []);
  return [...alternatives, ...[subject?.CN ?? []].flat()].map(foldName);
}
