import type { Counters, Reached } from '../allocation/counters/counters';
import { IdmintError, invalidDefinition, quote } from '../base/errors';
import type { Catalogue } from '../cluster/catalogue';
import type { Definition } from '../formats/definition';
import type { KeyspaceSpec } from '../formats/keyspace-spec';
import { hasTable } from '../formats/table-settings';
import { DEFINITION_RULES } from '../kinds/definitions';
import { checkSuccession, succeed } from '../kinds/succession';

export interface SuccessionParts {
  readonly catalogue: Catalogue;
  readonly counters: Counters;
  /** Makes every node that answers catch up, and finish giving back the keyspace's segments. */
  syncAll(keyspace: string): Promise<unknown>;
}

/** The new keyspaces of one admin call that continue retired ones. */
export class Successions {
  private readonly reached = new Map<string, Reached>();

  constructor(
    private readonly parts: SuccessionParts,
    private readonly specs: readonly KeyspaceSpec[],
  ) {}

  /** Reads how far the old keyspaces have come, and changes nothing. Resolves with whether there are any. */
  async read(): Promise<boolean> {
    const { catalogue, counters } = this.parts;
    const heirs = this.specs.filter(({ continues }) => continues !== undefined);
    if (heirs.length > 0) await catalogue.sync();
    for (const { name, continues = '' } of heirs) {
      const old = catalogue.get(name) ? undefined : catalogue.get(continues);
      if (old && DEFINITION_RULES.hasCounter(old) && !hasTable(old.settings))
        this.reached.set(continues, await counters.reached(continues, false));
    }
    return this.reached.size > 0;
  }

  /** A node that has not heard of the retirement could otherwise reserve above where the successor starts. */
  async seal(): Promise<void> {
    const { counters, syncAll } = this.parts;
    for (const name of this.reached.keys()) {
      await syncAll(name);
      this.reached.set(name, await counters.reached(name, true));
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
    checkSuccession(fresh, old);
    const reached = this.reached.get(continues);
    // The old keyspace was made and retired while this call was under way.
    if (!reached && !hasTable(old.settings))
      throw new IdmintError('BUSY', `keyspace ${quote(continues)} has just changed; try again`);
    return succeed(fresh, spec, old, reached);
  }
}
