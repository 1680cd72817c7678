import type { Batch } from '../base/batch';
import type { Clock } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { MAX_NEXT_COUNT, MAX_RESERVE_COUNT } from '../base/limits';
import { Pacer } from '../base/pacer';
import type { Catalogue } from '../cluster/catalogue';
import type { Membership } from '../cluster/membership';
import { positionOf } from '../cluster/ring';
import type { DecodedId } from '../formats/decoded';
import { checkCount, parseShardKey } from '../formats/values';
import type { WriteFence } from '../marks/write-fence';
import type { DiscoverResponse__Output } from '../protocol/generated/idmint/v1/DiscoverResponse';
import type { Form__Output } from '../protocol/generated/idmint/v1/Form';
import type { Topology__Output } from '../protocol/generated/idmint/v1/Topology';
import type { Forwarder } from './forwarder';
import type { LifecycleView } from './lifecycle';
import type { CallRules, OpenKeyspace, PrintGate } from './open-keyspace';
import type { Registry } from './registry';

export interface IssueRequest {
  readonly keyspace: string;
  /** 0 means 1. */
  readonly count: number;
  readonly shardKey?: string;
  readonly scope?: string;
  readonly idempotencyKey?: string;
  readonly form?: Form__Output;
}

/** Opening a keyspace takes about as long as printing this many IDs. */
const OPENING_WORK = 100;

export interface MinterParts {
  readonly clock: Clock;
  readonly lifecycle: LifecycleView;
  readonly fence: WriteFence;
  readonly membership: Membership;
  readonly catalogue: Catalogue;
  readonly registry: Registry;
  readonly forwarder: Forwarder;
}

/** `IdService` without a transport: checks a request, and has it served here or by an owner. */
export class Minter {
  private knownTopology?: Topology__Output;
  /**
   * Opening has a pacer of its own, so that thousands of first uses delay no call to a keyspace that is already open.
   */
  private readonly opening: Pacer;

  constructor(private readonly parts: MinterParts) {
    this.opening = new Pacer(parts.clock);
    const forget = (): void => {
      this.knownTopology = undefined;
    };
    parts.membership.onChange(forget);
    parts.catalogue.onChange(forget);
    parts.fence.onReset(forget);
  }

  /** The same object until members or keyspaces change. */
  get topology(): Topology__Output {
    const { fence, membership, catalogue } = this.parts;
    this.knownTopology ??= {
      clusterId: fence.cluster.clusterId,
      version: `${positionOf(membership.ring.members.map(({ instance }) => instance).join())}.${catalogue.serial}`,
    };
    return this.knownTopology;
  }

  /**
   * Returns no promise if the IDs are in memory. It may throw as well as reject.
   * @param forwarded whether another node forwarded the call. Such a call is never forwarded again.
   */
  issue(request: IssueRequest, forwarded = false, gate?: PrintGate): Batch | Promise<Batch> {
    const count = request.count || 1;
    checkCount(count, request.form === 'FORM_RANGES' ? MAX_RESERVE_COUNT : MAX_NEXT_COUNT);
    const { lifecycle, fence, registry, forwarder } = this.parts;
    lifecycle.refuseUnlessRunning();
    fence.refuseIfFrozen();
    const keyspace = registry.keyspaces.get(request.keyspace);
    if (!keyspace) return this.issueOnceOpen(request, forwarded, gate);
    checkFits(keyspace.rules, request, count);
    const shard = shardOf(keyspace.rules, request);
    if (keyspace.owned || forwarded) return keyspace.take(count, shard ?? 0, gate);
    return gate
      ? gate(forwarder.take.bind(forwarder, keyspace, count, shard))
      : forwarder.take(keyspace, count, shard);
  }

  /** @param revealVolume whether to give the fields that `scramble` is there to hide */
  async decode(name: string, id: string, revealVolume: boolean): Promise<DecodedId> {
    const { issuer, definition } = await this.open(name);
    const decoded = issuer.decode(id.trim());
    if (revealVolume || !definition.scrambleKey) return decoded;
    const { index, counter, sequence, ...harmless } = decoded;
    return harmless;
  }

  async discover(name: string): Promise<DiscoverResponse__Output> {
    const { issuer, definition, owners } = await this.open(name);
    const { maxId, ranged, timed, maxCount } = issuer.traits;
    return {
      topology: this.topology,
      members: this.parts.membership.ring.members.map(({ address }) => address),
      owners: owners.map(({ address }) => address),
      maxId: maxId?.toString(),
      strict: definition.settings.strict ?? false,
      maxCount: Math.min(maxCount, ranged ? MAX_RESERVE_COUNT : MAX_NEXT_COUNT),
      timed,
      ranged,
    };
  }

  /** Rejects if there is no such keyspace. */
  async open(name: string): Promise<OpenKeyspace> {
    const { lifecycle, catalogue, registry } = this.parts;
    lifecycle.refuseUnlessRunning();
    await catalogue.find(name);
    const open = (): OpenKeyspace => {
      lifecycle.refuseUnlessRunning();
      return registry.open(catalogue.require(name));
    };
    return registry.keyspaces.has(name) ? open() : this.opening.run(OPENING_WORK, open);
  }

  /** This is separate from `issue`, because a function that contains a closure allocates on every call. */
  private async issueOnceOpen(request: IssueRequest, forwarded: boolean, gate?: PrintGate): Promise<Batch> {
    await this.open(request.keyspace);
    return this.issue(request, forwarded, gate);
  }
}

function checkFits(
  { retired, ranged, numeric, maxCount }: CallRules,
  { keyspace, form, scope, idempotencyKey }: IssueRequest,
  count: number,
): void {
  if (retired) throw new IdmintError('KEYSPACE_RETIRED', `keyspace ${quote(keyspace)} is retired`);
  if (scope !== undefined)
    throw new IdmintError('INVALID_REQUEST', `keyspace ${quote(keyspace)} has no scopes`);
  if (idempotencyKey !== undefined)
    throw new IdmintError('INVALID_REQUEST', `keyspace ${quote(keyspace)} remembers no idempotency keys`);
  if (form === 'FORM_RANGES' && !ranged) {
    throw new IdmintError(
      'WRONG_KIND',
      `the IDs of keyspace ${quote(keyspace)} do not come in ranges; ask for them with Next`,
    );
  }
  if (form === 'FORM_COMPACT_NUMBERS' && !numeric) {
    throw new IdmintError(
      'WRONG_KIND',
      `the IDs of keyspace ${quote(keyspace)} are text; ask for them with nextText`,
    );
  }
  if (count > maxCount) {
    throw new IdmintError(
      'INVALID_COUNT',
      `keyspace ${quote(keyspace)} can supply ${maxCount} IDs to one call, not ${count}`,
    );
  }
}

function shardOf({ shards }: CallRules, { keyspace, shardKey }: IssueRequest): number | undefined {
  if (shards === undefined && shardKey === undefined) return undefined;
  if (shards === undefined)
    throw new IdmintError(
      'INVALID_REQUEST',
      `keyspace ${quote(keyspace)} has no {shard} field for a shard key`,
    );
  if (shardKey === undefined)
    throw new IdmintError('INVALID_REQUEST', `keyspace ${quote(keyspace)} needs a shard key`);
  return Number(parseShardKey(shardKey) % BigInt(shards));
}
