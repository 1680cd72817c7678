import type { Batch } from '../base/batch';
import type { Clock } from '../base/environment';
import { IdmintError, quote } from '../base/errors';
import { MAX_NEXT_COUNT, MAX_RESERVE_COUNT } from '../base/limits';
import { Pacer } from '../base/pacer';
import type { Catalogue } from '../cluster/catalogue';
import type { Membership } from '../cluster/membership';
import { positionOf } from '../cluster/ring';
import type { Upgrade } from '../cluster/upgrade';
import type { DecodedId } from '../formats/decoded';
import { checkCount } from '../formats/values';
import type { WriteFence } from '../marks/write-fence';
import type { DiscoverResponse__Output } from '../protocol/generated/idmint/v1/DiscoverResponse';
import type { Topology__Output } from '../protocol/generated/idmint/v1/Topology';
import {
  type CurrentRequest,
  checkDateFits,
  checkFits,
  checkScopeFits,
  type IssueRequest,
  shardOf,
  wantsRanges,
} from './call-checks';
import type { Forwarder } from './forwarder';
import type { LifecycleView } from './lifecycle';
import type { OpenKeyspace, PrintGate } from './open-keyspace';
import { OPENING_WORK, type Registry } from './registry';

export interface MinterParts {
  readonly clock: Clock;
  readonly lifecycle: LifecycleView;
  readonly fence: WriteFence;
  readonly membership: Membership;
  readonly catalogue: Catalogue;
  readonly registry: Registry;
  readonly forwarder: Forwarder;
  readonly upgrade: Upgrade;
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
    checkCount(count, wantsRanges(request) ? MAX_RESERVE_COUNT : MAX_NEXT_COUNT);
    const { lifecycle, fence, registry, forwarder } = this.parts;
    lifecycle.refuseUnlessRunning();
    fence.refuseIfFrozen();
    const keyspace = registry.keyspaces.get(request.keyspace);
    if (!keyspace) return this.issueOnceOpen(request, forwarded, gate);
    checkFits(keyspace.rules, request, count);
    if (request.date !== undefined && !this.parts.upgrade.done)
      return this.issueOnceUpgraded(request, forwarded, gate);
    const shard = shardOf(keyspace.rules, request);
    if (keyspace.owned || forwarded) return keyspace.take(count, shard ?? 0, request, gate);
    return gate
      ? gate(forwarder.take.bind(forwarder, keyspace, count, shard, request))
      : forwarder.take(keyspace, count, shard, request);
  }

  /** The last ID that was issued, if any. It draws nothing. */
  async current(request: CurrentRequest, forwarded = false): Promise<Batch | undefined> {
    const { fence, forwarder } = this.parts;
    const { keyspace: name, scope, shardKey, date } = request;
    const keyspace = await this.open(name);
    fence.refuseIfFrozen();
    const { counting } = keyspace.issuer;
    if (!counting || keyspace.definition.scrambleKey) {
      const why = counting ? 'it is scrambled to hide how many IDs it has issued' : 'it has no counter';
      throw new IdmintError('WRONG_KIND', `keyspace ${quote(name)} has no current ID, because ${why}`);
    }
    checkScopeFits(keyspace.rules, name, scope);
    if (date !== undefined) checkDateFits(keyspace.rules, name, date);
    const shard = shardOf(keyspace.rules, request) ?? 0;
    const here = (): Promise<Batch | undefined> => keyspace.current(counting, shard, request);
    if (forwarded) return here();
    return forwarder.ask(
      keyspace,
      (peers, owner) => peers.current(owner, { keyspace: name, scope, shardKey, date }),
      here,
    );
  }

  async decode(name: string, id: string, revealVolume: boolean): Promise<DecodedId> {
    return (await this.open(name)).decode(id, revealVolume);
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

  /** A 0.1.0 node would ignore the date of a call that reached it. */
  private async issueOnceUpgraded(
    request: IssueRequest,
    forwarded: boolean,
    gate?: PrintGate,
  ): Promise<Batch> {
    await this.parts.upgrade.require('a call with a date');
    return this.issue(request, forwarded, gate);
  }

  /** This is separate from `issue`, because a function that contains a closure allocates on every call. */
  private async issueOnceOpen(request: IssueRequest, forwarded: boolean, gate?: PrintGate): Promise<Batch> {
    await this.open(request.keyspace);
    return this.issue(request, forwarded, gate);
  }
}
