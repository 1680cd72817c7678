import { advance } from '../allocation/counters/advance';
import type { Counters } from '../allocation/counters/counters';
import { ExternalCounter, type ExternalParts } from '../allocation/external/external-counter';
import type { Generators } from '../allocation/ticks/generators';
import { about, IdmintError, isDamage, quote } from '../base/errors';
import type { Membership } from '../cluster/membership';
import type { Timekeeper } from '../cluster/timekeeper';
import type { Upgrade } from '../cluster/upgrade';
import { baseOf } from '../formats/bases';
import { type Definition, inService, needsUpgrade, storedNameOf, tombstoneOf } from '../formats/definition';
import { type KeyspaceSpec, parseSpec, parseSpecs } from '../formats/keyspace-spec';
import { asSequence } from '../formats/sequence-settings';
import { hasTable } from '../formats/table-settings';
import { changedSettings, define, revise } from '../kinds/definitions';
import type { Past } from '../kinds/issuer';
import { checkKeyMeanings } from '../kinds/key-meanings';
import { isKind, kindOf } from '../kinds/table';
import { checkWorkerRanges } from '../kinds/worker-ranges';
import { NEW_MARK } from '../marks/mark-record';
import type { DetachKeyspaceResponse } from '../protocol/generated/idmint/v1/DetachKeyspaceResponse';
import type { SettingChange__Output } from '../protocol/generated/idmint/v1/SettingChange';
import type { Operation, Store } from '../store/store';
import { type DetachRequest, detachKeyspace } from './detach-keyspace';
import type { Peers } from './peers';
import type { Registry } from './registry';
import type { ScopeAdmin } from './scope-admin';
import { reachedInTable, Successions } from './successions';
import { checkDeletable, removalIfUnused } from './unused-keyspace';

export interface Applied {
  readonly created: string[];
  readonly updated: string[];
  readonly unchanged: string[];
  readonly changes: SettingChange__Output[];
  /** By name, for the codes among `created`. */
  readonly examples: Record<string, string>;
}

export interface AdminParts extends ExternalParts {
  readonly store: Store;
  readonly time: Timekeeper;
  readonly membership: Membership;
  readonly registry: Registry;
  readonly generators: Generators;
  readonly peers: Peers;
  readonly upgrade: Upgrade;
  readonly scopeAdmin: ScopeAdmin;
  readonly counters: Counters;
  readonly nodeId: string;
}

type Definer = (spec: KeyspaceSpec) => Definition;

/** The changes to keyspaces, without a transport. */
export class Admin {
  constructor(private readonly parts: AdminParts) {}

  /** Resolves with the keyspace, and with what its first ID will look like. */
  async create(input: unknown, dryRun = false): Promise<{ definition: Definition; example: string }> {
    const { catalogue } = this.parts;
    const spec = parseSpec(input);
    const { name } = this.define(spec).settings;
    let definition!: Definition;
    await this.change([spec], dryRun, (define) => {
      const existing = catalogue.get(name);
      if (existing) {
        const state = existing.retired
          ? 'is retired, and its name stays taken; choose another name'
          : 'exists already';
        throw new IdmintError('KEYSPACE_EXISTS', `keyspace ${quote(name)} ${state}`);
      }
      definition = define(spec);
      checkWorkerRanges(catalogue.all(), [definition]);
      checkKeyMeanings([definition], catalogue);
      return [definition];
    });
    return { definition, example: await this.exampleOf(definition) };
  }

  async update(input: unknown): Promise<Definition> {
    const { catalogue, catalogueWriter } = this.parts;
    const spec = parseSpec(input);
    await catalogueWriter.change(() => {
      const before = inService(catalogue.require(spec.name));
      const after = revise(before, { ...before.settings, ...spec });
      return after === before ? [] : [after];
    });
    await this.syncAll();
    return catalogue.require(spec.name);
  }

  async retire(name: string): Promise<void> {
    const { catalogue, catalogueWriter } = this.parts;
    await catalogueWriter.change(() => [{ ...catalogue.require(name), retired: true }]);
    await this.syncAll();
  }

  /** Frees the name of a keyspace that has never reserved an ID. */
  async delete(name: string): Promise<void> {
    const { catalogue, catalogueWriter, store, upgrade, fence } = this.parts;
    let definition!: Definition;
    const plan = (): Definition[] => {
      definition = catalogue.require(name);
      checkDeletable(catalogue, definition);
      return [tombstoneOf(definition)];
    };
    const alongside = (): Promise<Operation[]> => removalIfUnused(store, definition);
    fence.refuseIfFrozen();
    if (!upgrade.done) {
      // A standalone server upgrades itself, which it must not do for a delete that is refused.
      await catalogueWriter.change(plan, { alongside, dryRun: true });
      await upgrade.require('deleting a keyspace');
    }
    await catalogueWriter.change(plan, { alongside });
    await this.syncAll();
  }

  async apply(inputs: readonly unknown[], dryRun: boolean, mayUpdate = true): Promise<Applied> {
    const { catalogue } = this.parts;
    const specs = parseSpecs(inputs);
    const steps = new Map<string, [before: Definition | undefined, after: Definition]>();
    const plan = (define: Definer, written: ReadonlySet<string>): Definition[] => {
      const changes: Definition[] = [];
      for (const spec of specs) {
        const before = catalogue.get(spec.name);
        const after = about(`keyspace ${quote(spec.name)}`, () =>
          before ? revise(inService(before), spec) : define(spec),
        );
        if (before && after !== before && !mayUpdate)
          throw new IdmintError(
            'NOT_ALLOWED',
            `keyspace ${quote(spec.name)} exists with other settings, and changing it needs admin rights`,
          );
        if (after !== before) changes.push(after);
        // The plan runs again after a lost race. A keyspace that an earlier run wrote would then look unchanged.
        if (!written.has(spec.name)) steps.set(spec.name, [before, after]);
      }
      const added = changes.filter(({ settings }) => !catalogue.get(settings.name));
      checkWorkerRanges(catalogue.all(), added);
      checkKeyMeanings(added, catalogue);
      return changes;
    };
    await this.change(specs, dryRun, plan);
    const applied: Applied = { created: [], updated: [], unchanged: [], changes: [], examples: {} };
    for (const [name, [before, after]] of steps) {
      applied[after === before ? 'unchanged' : before ? 'updated' : 'created'].push(name);
      if (before) applied.changes.push(...changesBetween(before, after));
      else if (isKind(after, 'code')) applied.examples[name] = await this.exampleOf(after);
    }
    if (!dryRun && applied.updated.length > 0) await this.syncAll();
    return applied;
  }

  async advance(name: string, past: Past, assumeStopped: boolean, caller = ''): Promise<void> {
    const { catalogue, registry, counters, scopeAdmin } = this.parts;
    await catalogue.find(name);
    const definition = inService(catalogue.require(name));
    if (hasTable(definition.settings)) {
      await scopeAdmin.advance({ name, targets: [past], dryRun: false, caller });
      return;
    }
    const { counting } = registry.open(definition).issuer;
    if (!counting || definition.settings.scramble) {
      throw new IdmintError(
        'WRONG_KIND',
        `only an unscrambled sequence or {counter} can be advanced, and ${quote(name)} is not one`,
      );
    }
    const target = counting.target(past);
    await advance(
      counters.mark(storedNameOf(definition), () => target.dating),
      target,
      () => this.syncAll(name),
      assumeStopped,
    );
  }

  detach(request: DetachRequest, cancelled: () => boolean): Promise<DetachKeyspaceResponse> {
    return detachKeyspace(this.parts, request, cancelled, () => this.syncAll(request.name));
  }

  /** Reads every change made so far, and drops the reserved IDs that an advance skips. Resolves with this node's ID. */
  async catchUp(advanced?: string): Promise<string> {
    const { catalogue, generators, registry, nodeId } = this.parts;
    await catalogue.sync();
    await generators.settled();
    if (advanced !== undefined) await registry.keyspaces.get(advanced)?.issuer.segments?.review(false);
    return nodeId;
  }

  /** Makes all nodes catch up, and resolves with the IDs of those that did. The others catch up when they reconnect. */
  private async syncAll(advanced?: string): Promise<Set<string>> {
    const { membership, peers } = this.parts;
    await membership.refreshing.run();
    const others = membership.processes().filter((member) => !membership.isSelf(member));
    const results = await Promise.allSettled([
      this.catchUp(advanced),
      ...others.map((member) => peers.sync(member, advanced)),
    ]);
    return new Set(results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])));
  }

  /** Writes what `plan` returns for these specs. The keyspaces that they continue are sealed after all checks pass. */
  private async change(
    specs: readonly KeyspaceSpec[],
    dryRun: boolean,
    plan: (define: Definer, written: ReadonlySet<string>) => Definition[],
  ): Promise<void> {
    const { catalogueWriter, upgrade, fence } = this.parts;
    fence.refuseIfFrozen();
    const newer = specs.find(needsUpgrade);
    if (newer && !(dryRun && upgrade.isAutomatic)) await upgrade.require(`keyspace ${quote(newer.name)}`);
    await this.checkCounters(specs);
    const successions = new Successions(
      { ...this.parts, syncAll: (name) => this.syncAll(name) },
      specs,
      dryRun,
    );
    const run = (onlyCheck: boolean): Promise<void> =>
      catalogueWriter.change(
        (written) => plan((spec) => successions.complete(this.define(spec), spec), written),
        {
          dryRun: onlyCheck,
        },
      );
    try {
      if (await successions.read()) {
        await run(true);
        if (dryRun) return;
        await successions.seal();
      }
    } catch (error) {
      if (isDamage(error)) await fence.refuseIfStoreIsLost();
      throw error;
    }
    await run(dryRun);
  }

  private async exampleOf(definition: Definition): Promise<string> {
    const { catalogue, registry, time } = this.parts;
    const { settings, forebears, starts } = definition;
    // A table that is taken over, or a counter in a database, has come further than the keyspace's start.
    let reached =
      forebears && (await reachedInTable(registry, catalogue.require(settings.continues as string)))?.counts;
    if (settings.counter !== undefined) {
      const external = new ExternalCounter(this.parts, asSequence(definition));
      const { first } = await external.locate({ ...NEW_MARK, value: baseOf(starts, 0) });
      reached = [{ lastPeriod: 0, count: external.indexAt(first) }];
    }
    return kindOf(definition).example({ ...definition, starts: reached ?? starts }, time.safeMs());
  }

  /** Checks the external counters of the keyspaces that do not exist yet. */
  private async checkCounters(specs: readonly KeyspaceSpec[]): Promise<void> {
    const { catalogue } = this.parts;
    const counted = specs.filter(({ counter }) => counter !== undefined);
    if (counted.length > 0) await catalogue.sync();
    for (const spec of counted.filter(({ name }) => !catalogue.get(name))) {
      const definition = about(`keyspace ${quote(spec.name)}`, () => this.define(spec));
      await new ExternalCounter(this.parts, asSequence(definition)).check(NEW_MARK);
    }
  }

  private define(spec: KeyspaceSpec): Definition {
    const { catalogue, time, env } = this.parts;
    const deletions = catalogue.deletionsOf(spec.name);
    return { ...define(spec, time.safeMs(), env.random), ...(deletions && { deletions }) };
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
