import { chunks } from '../base/async';
import type { Environment } from '../base/environment';
import { IdmintError } from '../base/errors';
import { MAX_KEYSPACES } from '../base/limits';
import { Mutex } from '../base/mutex';
import { LOST_RACE, retryLostRaces } from '../base/race';
import type { Definition } from '../formats/definition';
import type { Permit } from '../marks/fence-state';
import type { WriteFence } from '../marks/write-fence';
import { PATHS } from '../store/paths';
import { put } from '../store/records';
import type { Operation } from '../store/store';
import type { Catalogue } from './catalogue';
import { type CatalogueHead, catalogueRecord, creationOf, type DefinitionRules } from './catalogue-records';

/** Keeps a transaction well below ZooKeeper's 1 MiB. */
const CHANGES_PER_COMMIT = 200;

interface Change {
  readonly name: string;
  readonly definition: Definition;
  readonly operations: Operation[];
}

interface ChangeOptions {
  /** Refuse what the writes would be refused for, but write nothing. */
  readonly dryRun?: boolean;
  /** More operations for the transaction that writes this definition. */
  readonly alongside?: (definition: Definition) => Promise<Operation[]>;
}

/** Writes changes to keyspaces, one at a time, on condition of the versions that the catalogue has read. */
export class CatalogueWriter {
  private readonly changing = new Mutex();

  constructor(
    private readonly env: Environment,
    private readonly fence: WriteFence,
    private readonly rules: DefinitionRules,
    private readonly catalogue: Catalogue,
  ) {}

  /**
   * Writes the definitions that `plan` returns. It sees the latest ones, and runs again if they change meanwhile.
   * It is told the names that its earlier runs have written.
   */
  async change(
    plan: (written: ReadonlySet<string>) => Definition[],
    options: ChangeOptions = {},
  ): Promise<void> {
    const { catalogue } = this;
    const written = new Set<string>();
    const attempt = async (): Promise<unknown> => {
      // The write uses this permit, because versions that were read before a restore prove nothing after it.
      const permit = await this.fence.permit();
      await catalogue.sync();
      return (await this.write(plan(written), options, permit, written))
        ? catalogue.refreshing.run()
        : LOST_RACE;
    };
    await this.changing.run(() =>
      retryLostRaces(this.env, 'other changes to the keyspaces keep coming first', attempt),
    );
  }

  private async write(
    definitions: Definition[],
    { dryRun, alongside }: ChangeOptions,
    permit: Permit,
    written: Set<string>,
  ): Promise<boolean> {
    // Read the head and the entries before any await, so that their versions are those that the plan saw.
    const { catalogue } = this;
    let { head } = catalogue;
    const changes = definitions.map((definition): Change => {
      const { name } = definition.settings;
      const entry = catalogue.entryOf(name);
      const operations =
        entry && !entry.record.deleted
          ? [put(this.rules.record, PATHS.keyspace(name), definition, entry.version)]
          : creationOf(this.rules, definition, entry?.version);
      return { name, definition, operations };
    });
    const added = definitions.filter(({ settings }) => !catalogue.entryOf(settings.name));
    if (catalogue.size + added.length > catalogue.limit) {
      throw new IdmintError(
        'LIMIT_REACHED',
        `a cluster holds ${MAX_KEYSPACES} keyspaces at most, retired ones included; for a counter per tenant, make one keyspace with --scoped`,
      );
    }
    await catalogue.refuseLost(added.filter(this.rules.hasCounter).map(({ settings }) => settings.name));
    if (alongside)
      for (const { definition, operations } of changes) operations.push(...(await alongside(definition)));
    if (dryRun) return true;
    for (const chunk of chunks(changes, CHANGES_PER_COMMIT)) {
      head &&= await this.commit(chunk, head, permit);
      if (!head) return false;
      for (const { name } of chunk) written.add(name);
    }
    return true;
  }

  /** Resolves with the new head, or with nothing if another change came first. */
  private commit(
    changes: readonly Change[],
    head: CatalogueHead,
    permit: Permit,
  ): Promise<CatalogueHead | undefined> {
    const names = changes.map(({ name }) => name);
    const record = {
      serial: head.record.serial + names.length,
      recent: [...head.record.recent, ...names].slice(-Math.max(names.length, 16)),
    };
    return this.catalogue.takeOwnWrite(head, names, async () => {
      const outcomes = await this.fence.commit(permit, [
        put(catalogueRecord, PATHS.keyspaces, record, head.version),
        ...changes.flatMap(({ operations }) => operations),
      ]);
      if (!outcomes) return undefined;
      const versions = new Map(outcomes.map(({ path, version }) => [path, version as number]));
      const found = changes.map(({ name, definition }) => ({
        record: definition,
        version: versions.get(PATHS.keyspace(name)) as number,
        damaged: false,
      }));
      return { head: { record, version: versions.get(PATHS.keyspaces) as number }, found };
    });
  }
}
