import { IdmintError } from '../base/errors';
import { MAX_PAGE_SIZE } from '../base/limits';
import { parseInt63 } from '../formats/values';
import type { ApplyKeyspacesResponse__Output } from '../protocol/generated/idmint/v1/ApplyKeyspacesResponse';
import type { GetStatusResponse__Output } from '../protocol/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../protocol/generated/idmint/v1/Keyspace';
import type { KeyspaceSpec__Output } from '../protocol/generated/idmint/v1/KeyspaceSpec';
import type { LedgerEntry__Output } from '../protocol/generated/idmint/v1/LedgerEntry';
import type { ScopeState__Output } from '../protocol/generated/idmint/v1/ScopeState';
import type { AdminClient } from './admin-client';
import type { ConnectionOptions } from './connection';
import { exactText } from './numbers';
import { checkConnectionOptions, checkOptions, checkTimeout } from './options';

export interface AdminOptions extends ConnectionOptions {
  /** The time for each request to a server. Default 30,000. */
  readonly timeoutMs?: number;
}

/** A name, and the settings of `idmint keyspace create` in camel case. */
export type KeyspaceSettings = { readonly name: string } & {
  readonly [Setting in keyof Omit<KeyspaceSpec__Output, 'name'>]?: NonNullable<
    KeyspaceSpec__Output[Setting]
  > extends boolean
    ? boolean
    : string | number | bigint;
};

/** A keyspace's settings with the defaults filled in, and its state. Its 64-bit numbers are strings. */
export type Keyspace = Omit<Keyspace__Output, 'spec'> & { spec: KeyspaceSpec__Output };

export interface AdvanceOptions {
  /** Picks one of a scoped keyspace's counters. */
  readonly scope?: string;
  /** Set this only if you have made sure that the nodes which do not answer are stopped. */
  readonly assumeStopped?: boolean;
}

/** The flags of `idmint ledger`. An entry must match all that are given. */
export interface LedgerFilter {
  readonly scope?: string;
  readonly id?: string;
  readonly idempotencyKey?: string;
  /** The first month (2027-03), day (2027-03-01) or moment, in the keyspace's zone. */
  readonly from?: string;
  /** The last month, day or moment. The whole month or day is included. */
  readonly to?: string;
}

/**
 * Makes, lists and changes keyspaces. Each request goes to the first of the servers that can be reached, on a
 * connection of its own, so there is nothing to close. Every failure is an `IdmintError`.
 */
export class IdmintAdmin {
  private readonly client: AdminClient;
  /** Settings are checked here as well as on the server, because protobuf would silently drop a misspelt one. */
  private readonly specs: typeof import('../formats/keyspace-spec');

  constructor(options: AdminOptions = {}) {
    checkConnectionOptions(options, ['timeoutMs']);
    // These load late, so that an application that only draws IDs does not pay for them.
    const { AdminClient } = require('./admin-client') as typeof import('./admin-client');
    this.specs = require('../formats/keyspace-spec');
    this.client = new AdminClient(options, checkTimeout(options.timeoutMs ?? 30_000));
  }

  /** Once it has resolved, the keyspace works on every node. `example` is what its first ID will look like. */
  async createKeyspace(
    settings: KeyspaceSettings,
    options?: { readonly dryRun?: boolean },
  ): Promise<Keyspace & { example: string }> {
    checkOptions(options, ['dryRun']);
    const request = { spec: this.specs.parseSpec(settings) };
    const created = await this.client.call(options?.dryRun ? 'PreviewKeyspace' : 'CreateKeyspace', request);
    return { ...(created.keyspace as Keyspace), example: created.example };
  }

  /** Creates or updates each keyspace to match, and leaves all others alone. Nothing changes if any entry is wrong. */
  async applyKeyspaces(
    list: readonly KeyspaceSettings[],
    options?: { readonly dryRun?: boolean },
  ): Promise<ApplyKeyspacesResponse__Output> {
    checkOptions(options, ['dryRun']);
    if (!Array.isArray(list)) throw new IdmintError('INVALID_REQUEST', 'the keyspaces must be an array');
    return this.client.call('ApplyKeyspaces', {
      specs: this.specs.parseSpecs(list),
      dryRun: options?.dryRun,
    });
  }

  /** The keyspace, with its `usage`. */
  async getKeyspace(name: string): Promise<Keyspace> {
    return (await this.client.call('GetKeyspace', { name })).keyspace as Keyspace;
  }

  /** All keyspaces, in the order of their names. */
  async listKeyspaces(): Promise<Keyspace[]> {
    return (await this.client.collect('ListKeyspaces')).flatMap(({ keyspaces }) => keyspaces as Keyspace[]);
  }

  /** Changes `spread`, `maxScopes`, `remember` or `receiptRoom`, or raises `max`. Absent settings stay. */
  async updateKeyspace(settings: KeyspaceSettings): Promise<Keyspace> {
    const spec = this.specs.parseSpec(settings);
    return (await this.client.call('UpdateKeyspace', { spec })).keyspace as Keyspace;
  }

  /** Makes a counter continue above `past`. A number is an ID or a code's `{counter}`. A string may be a whole code. */
  async advanceKeyspace(
    name: string,
    past: bigint | number | string,
    options?: AdvanceOptions,
  ): Promise<void> {
    checkOptions(options, ['scope', 'assumeStopped']);
    const as = typeof past === 'string' ? undefined : 'count';
    await advanceCounter(this.client, name, exactText(past), { ...options, as });
  }

  /** Stops a keyspace permanently. Its IDs still decode, and its name stays taken. */
  async retireKeyspace(name: string): Promise<void> {
    await this.client.call('RetireKeyspace', { name });
  }

  /** Frees the name of a sequence or `{counter}` that was never used. Any other is refused with `KEYSPACE_USED`. */
  async deleteKeyspace(name: string): Promise<void> {
    await this.client.call('DeleteKeyspace', { name });
  }

  /** A keyspace's scopes, in the order of their names. It fetches a page at a time. */
  async *scopes(name: string): AsyncGenerator<ScopeState__Output> {
    for (let after: string | undefined, more = true; more; ) {
      const page = await this.client.call('ListScopes', { name, after, pageSize: MAX_PAGE_SIZE });
      yield* page.scopes;
      after = page.scopes.at(-1)?.scope;
      more = page.more;
    }
  }

  /** Which key got which ID, and every jump. It fetches a page at a time. */
  async *ledger(name: string, filter?: LedgerFilter): AsyncGenerator<LedgerEntry__Output> {
    checkOptions(filter, ['scope', 'id', 'idempotencyKey', 'from', 'to']);
    let pageToken = '';
    do {
      const page = await this.client.call('ListLedger', {
        ...filter,
        name,
        pageToken,
        pageSize: MAX_PAGE_SIZE,
      });
      yield* page.entries;
      pageToken = page.nextPageToken;
    } while (pageToken !== '');
  }

  /** The members, the busiest keyspaces, and in `problems` whatever needs attention. */
  status(): Promise<GetStatusResponse__Output> {
    return this.client.call('GetStatus', {});
  }

  /** Forgets a member that vanished without a clean stop, so that it no longer needs attention. */
  async dismissMember(name: string): Promise<void> {
    await this.client.call('DismissMember', { name });
  }
}

/** Without `as`, a number is sent both as a count and as a code, and the node decides which it is. */
export async function advanceCounter(
  client: AdminClient,
  name: string,
  past: string,
  { as, scope, assumeStopped }: AdvanceOptions & { readonly as?: 'code' | 'count' },
): Promise<void> {
  const count = as === 'code' || parseInt63(past) === undefined ? undefined : past;
  const target = { past: count, pastId: as === 'count' && count !== undefined ? undefined : past };
  if (scope === undefined) await client.call('AdvanceKeyspace', { name, ...target, assumeStopped });
  else await client.call('AdvanceScopes', { name, targets: [{ scope, ...target }] });
}
