import type { Counters, Reached } from '../allocation/counters/counters';
import { IdmintError, invalidDefinition, quote } from '../base/errors';
import type { Catalogue } from '../cluster/catalogue';
import { type Definition, storedNameOf } from '../formats/definition';
import type { KeyspaceSpec } from '../formats/keyspace-spec';
import { hasTable } from '../formats/table-settings';
import { DEFINITION_RULES } from '../kinds/definitions';
import { checkSuccession, succeed } from '../kinds/succession';
import { keyspaceNameOf } from '../store/paths';
import type { Registry } from './registry';

export interface SuccessionParts {
  readonly catalogue: Catalogue;
  readonly counters: Counters;
  readonly registry: Registry;
  /** Makes every node that answers catch up, and finish giving back the keyspace's segments. */
  syncAll(keyspace: string): Promise<unknown>;
}

/** How far the table of a keyspace without scopes has come in the current period. Nothing for other keyspaces. */
export async function reachedInTable(registry: Registry, old: Definition): Promise<Reached | undefined> {
  const position = old.settings.scoped ? undefined : await registry.open(old).scopes?.positionUnscoped();
  return position && { counts: [{ lastPeriod: position.period, count: position.used }] };
}

/** The new keyspaces of one admin call that continue retired ones. */
export class Successions {
  /** By stored name, because an old keyspace may be deleted and made again during the call. */
  private readonly reached = new Map<string, Reached>();

  constructor(
    private readonly parts: SuccessionParts,
    private readonly specs: readonly KeyspaceSpec[],
    private readonly dryRun: boolean,
  ) {}

  /** Reads how far the old keyspaces have come, and changes nothing. Resolves with whether there are any. */
  async read(): Promise<boolean> {
    const { catalogue, counters, registry } = this.parts;
    const heirs = this.specs.filter(({ continues }) => continues !== undefined);
    if (heirs.length > 0) await catalogue.sync();
    for (const { name, continues = '' } of heirs) {
      const old = catalogue.get(name) ? undefined : catalogue.get(continues);
      if (!old || !DEFINITION_RULES.hasCounter(old)) continue;
      const reached = await (hasTable(old.settings)
        ? reachedInTable(registry, old)
        : counters.reached(storedNameOf(old), false));
      if (reached) this.reached.set(storedNameOf(old), reached);
    }
    return this.reached.size > 0;
  }

  /** A node that has not heard of the retirement could otherwise reserve above where the successor starts. */
  async seal(): Promise<void> {
    const { catalogue, counters, syncAll } = this.parts;
    for (const storedName of this.reached.keys()) {
      const name = keyspaceNameOf(storedName);
      // The successor counts on in the same table, so that needs no seal.
      if (hasTable(catalogue.require(name).settings)) continue;
      await syncAll(name);
      this.reached.set(storedName, await counters.reached(storedName, true));
    }
  }

  /** Call this from a plan of the catalogue, so that two keyspaces cannot both become one's successor. */
  complete(fresh: Definition, spec: KeyspaceSpec): Definition {
    const { catalogue } = this.parts;
    const { name, continues } = spec;
    if (continues === undefined) return fresh;
    const old = catalogue.require(continues);
    const isRival = (other: KeyspaceSpec): boolean => other.continues === continues && other.name !== name;
    const rival =
      this.specs.find(isRival) ??
      catalogue
        .all()
        .map(({ settings }) => settings)
        .find(isRival);
    if (rival)
      throw invalidDefinition(
        `keyspace ${quote(rival.name)} continues ${quote(continues)} already, and only one may`,
      );
    checkSuccession(fresh, old, this.dryRun);
    const reached = this.reached.get(storedNameOf(old));
    // The old keyspace was made and retired while this call was under way.
    if (!reached && !hasTable(old.settings))
      throw new IdmintError('BUSY', `keyspace ${quote(continues)} has just changed; try again`);
    return succeed(fresh, spec, old, reached);
  }
}
