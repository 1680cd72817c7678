import type { DetachKeyspaceResponse } from '../client/generated/idmint/v1/DetachKeyspaceResponse';
import type { SettingChange__Output } from '../client/generated/idmint/v1/SettingChange';
import type { ClusterContext } from '../cluster/context';
import { Mark, NEW_MARK } from '../cluster/mark';
import { PATHS } from '../cluster/records';
import { SharedCounter } from '../cluster/shared-counter';
import { advance } from '../cluster/supply';
import { about, IdmintError, quote } from '../core/errors';
import {
  changedSettings,
  countUpTo,
  type Definition,
  define,
  inService,
  isKind,
  parsePast,
  revise,
  type SequenceSettings,
} from '../core/keyspace';
import { type KeyspaceSpec, parseSpec, parseSpecs } from '../core/keyspace-spec';
import { checkWorkerRanges } from '../core/worker-ranges';
import type { Registry } from '../issuers/registry';
import { type DetachRequest, detachKeyspace } from './detach-keyspace';
import type { Peers } from './peers';

export interface Applied {
  readonly created: string[];
  readonly updated: string[];
  readonly unchanged: string[];
  readonly changes: SettingChange__Output[];
}

/** The changes to keyspaces, without a transport. */
export class Admin {
  constructor(
    private readonly cluster: ClusterContext,
    private readonly registry: Registry,
    private readonly peers: Peers,
  ) {}

  async create(input: unknown): Promise<Definition> {
    const { catalogue } = this.cluster;
    const definition = this.define(parseSpec(input));
    const { name } = definition.settings;
    await this.checkCounters([definition.settings]);
    await catalogue.change(() => {
      const existing = catalogue.get(name);
      if (!existing) {
        checkWorkerRanges(catalogue.all(), [definition]);
        return [definition];
      }
      const state = existing.retired ? 'is retired, and its name stays taken' : 'exists already';
      throw new IdmintError('KEYSPACE_EXISTS', `keyspace ${quote(name)} ${state}`);
    });
    return definition;
  }

  async update(input: unknown): Promise<Definition> {
    const { catalogue } = this.cluster;
    const spec = parseSpec(input);
    await catalogue.change(() => {
      const before = inService(catalogue.require(spec.name));
      const after = revise(before, { ...before.settings, ...spec });
      return after === before ? [] : [after];
    });
    await this.syncAll();
    return catalogue.require(spec.name);
  }

  async retire(name: string): Promise<void> {
    const { catalogue } = this.cluster;
    await catalogue.change(() => [{ ...catalogue.require(name), retired: true }]);
    await this.syncAll();
  }

  async apply(inputs: readonly unknown[], dryRun: boolean): Promise<Applied> {
    const { catalogue } = this.cluster;
    const specs = parseSpecs(inputs);
    await this.checkCounters(specs);
    const applied: Applied = { created: [], updated: [], unchanged: [], changes: [] };
    const reported = new Set<string>();
    const report = (before: Definition | undefined, after: Definition): void => {
      const { name } = after.settings;
      // A second plan finds unchanged what the first has written.
      if (reported.has(name)) return;
      reported.add(name);
      applied[after === before ? 'unchanged' : before ? 'updated' : 'created'].push(name);
      if (before) applied.changes.push(...changesBetween(before, after));
    };
    const plan = (): Definition[] => {
      const changes: Definition[] = [];
      for (const spec of specs) {
        const before = catalogue.get(spec.name);
        const after = about(`keyspace ${quote(spec.name)}`, () =>
          before ? revise(inService(before), spec) : this.define(spec),
        );
        if (after !== before) changes.push(after);
        report(before, after);
      }
      checkWorkerRanges(
        catalogue.all(),
        changes.filter(({ settings }) => !catalogue.get(settings.name)),
      );
      return changes;
    };
    await catalogue.change(plan, { dryRun });
    if (!dryRun && applied.updated.length > 0) await this.syncAll();
    return applied;
  }

  async advance(name: string, pastText: string, assumeStopped: boolean): Promise<void> {
    const { env, guard, catalogue } = this.cluster;
    const definition = inService(await catalogue.find(name));
    if (!isKind(definition, 'sequence') || definition.settings.scramble) {
      throw new IdmintError(
        'WRONG_KIND',
        `only an unscrambled sequence can be advanced, and ${quote(name)} is not one`,
      );
    }
    const { settings } = definition;
    const past = parsePast(settings, pastText);
    const mark = new Mark(env, guard, PATHS.counter(name), true);
    await advance(mark, countUpTo(settings, past), () => this.syncAll(name), assumeStopped);
  }

  detach(request: DetachRequest, cancelled: () => boolean): Promise<DetachKeyspaceResponse> {
    return detachKeyspace(this.cluster, request, cancelled, () => this.syncAll(request.name));
  }

  /** Learns of every change made so far, and drops what an advance has passed. Resolves with this node's ID. */
  async catchUp(advanced?: string): Promise<string> {
    const { catalogue, guard } = this.cluster;
    await catalogue.sync();
    await this.registry.settled();
    if (advanced !== undefined) await this.registry.keyspaces.get(advanced)?.issuer.segments?.review(false);
    return guard.witness.nodeId;
  }

  /** Resolves with the IDs of the nodes that have caught up. The others do when they are back in touch. */
  private async syncAll(advanced?: string): Promise<Set<string>> {
    const { membership } = this.cluster;
    await membership.refreshing.run();
    const others = membership.processes().filter((member) => !membership.isSelf(member));
    const results = await Promise.allSettled([
      this.catchUp(advanced),
      ...others.map((member) => this.peers.sync(member, advanced)),
    ]);
    return new Set(results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])));
  }

  /** Of the keyspaces that do not exist yet. */
  private async checkCounters(specs: readonly KeyspaceSpec[]): Promise<void> {
    const { catalogue } = this.cluster;
    const counted = specs.filter(({ counter }) => counter !== undefined);
    if (counted.length > 0) await catalogue.sync();
    for (const spec of counted.filter(({ name }) => !catalogue.get(name))) {
      const { settings } = about(`keyspace ${quote(spec.name)}`, () => this.define(spec));
      await new SharedCounter(this.cluster, settings as SequenceSettings).check(NEW_MARK);
    }
  }

  private define(spec: KeyspaceSpec): Definition {
    return define(spec, this.cluster.time.safeMs(), this.cluster.env.random);
  }
}

function changesBetween(
  { settings: before }: Definition,
  { settings: after }: Definition,
): SettingChange__Output[] {
  return changedSettings(before, after).map((setting) => ({
    keyspace: after.name,
    setting,
    oldValue: `${before[setting]}`,
    newValue: `${after[setting]}`,
  }));
}
