import { inBatches } from '../base/async';
import type { Environment } from '../base/environment';
import { messageOf } from '../base/errors';
import { Pacer } from '../base/pacer';
import { RateMeter } from '../base/rate-meter';
import type { Catalogue } from '../cluster/catalogue';
import type { Membership } from '../cluster/membership';
import { type Definition, spreadOf } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import type { Sources } from '../kinds/kind-module';
import { kindOf } from '../kinds/table';
import type { WriteFence } from '../marks/write-fence';
import { OpenKeyspace } from './open-keyspace';

/** Opening a keyspace takes about as long as printing this many IDs. */
export const OPENING_WORK = 100;

export interface RegistryParts {
  readonly env: Environment;
  readonly catalogue: Catalogue;
  readonly membership: Membership;
  readonly fence: WriteFence;
  readonly sources: Sources;
}

/** This node's issuers, kept in step with the catalogue and the ring. */
export class Registry {
  readonly keyspaces = new Map<string, OpenKeyspace>();
  private claimsWorkerIds = false;
  private mayPrefetch = true;
  private readonly inspecting: Pacer;

  constructor(private readonly parts: RegistryParts) {
    const { catalogue, fence, membership, sources } = parts;
    this.inspecting = new Pacer(parts.env.clock);
    catalogue.onChange((definitions) => this.redefine(definitions));
    fence.onReset(() => this.forget());
    membership.onChange(() => {
      for (const keyspace of this.keyspaces.values()) this.place(keyspace);
      // A member that left may have freed a worker ID.
      for (const pool of sources.generators.pools()) pool.tending.kick();
    });
  }

  open(definition: Definition): OpenKeyspace {
    const { env, sources } = this.parts;
    const { name } = definition.settings;
    let keyspace = this.keyspaces.get(name);
    if (!keyspace) {
      keyspace = new OpenKeyspace(definition, new RateMeter(env.clock), sources);
      this.keyspaces.set(name, keyspace);
      this.place(keyspace);
    }
    return keyspace;
  }

  /**
   * A keyspace to read from or to decode with, never to issue from. One that is not open stays closed if it can,
   * so that a look at thousands of idle keyspaces does not keep them all in memory.
   */
  inspect(name: string): OpenKeyspace | Promise<OpenKeyspace> {
    const { env, catalogue, sources } = this.parts;
    return (
      this.keyspaces.get(name) ??
      this.inspecting.run(OPENING_WORK, () => {
        // The definition is looked up only now, because a restore may have replaced it meanwhile.
        const definition = catalogue.require(name);
        const { settings } = definition;
        // A table and a counter in a database take work to set up, and must be closed.
        if (hasTable(settings) || settings.counter) return this.open(definition);
        return new OpenKeyspace(definition, new RateMeter(env.clock), sources);
      })
    );
  }

  /** Claims worker IDs before any call needs them, so that the node has them if the store goes down. */
  async claimWorkerIds(): Promise<void> {
    const { catalogue, sources } = this.parts;
    this.claimsWorkerIds = true;
    for (const definition of catalogue.all()) this.prepare(definition);
    await Promise.allSettled(sources.generators.pools().map((pool) => pool.tending.run()));
  }

  /** Drops outdated segments. While this node was disconnected, another may have owned a keyspace, or advanced it. */
  async review(): Promise<void> {
    await inBatches([...this.keyspaces.values()], async ({ issuer, definition }) =>
      issuer.segments?.review(spreadOf(definition) === 1),
    );
  }

  /** Gives back all segments. From now on, counters reserve only what callers are waiting for. */
  async giveBackSegments(): Promise<void> {
    this.mayPrefetch = false;
    await inBatches([...this.keyspaces.values()], (keyspace) => this.place(keyspace));
  }

  giveBackWorkerIds(): Promise<void> {
    this.claimsWorkerIds = false;
    return this.parts.sources.generators.giveBackAll();
  }

  /** Ends the background work on tables. Their logs hold all that was issued, so there is nothing to give back. */
  async closeTables(): Promise<void> {
    await Promise.all(Array.from(this.keyspaces.values(), ({ scopes }) => scopes?.close()));
  }

  private redefine(definitions: readonly Definition[]): void {
    for (const definition of definitions) {
      this.prepare(definition);
      const keyspace = this.keyspaces.get(definition.settings.name);
      if (!keyspace) continue;
      if (definition.deletions === keyspace.definition.deletions) {
        keyspace.redefine(definition);
        this.place(keyspace);
      } else {
        // It was deleted. Its issuer must never get the settings of a later keyspace of that name.
        this.close(keyspace);
      }
    }
  }

  private prepare(definition: Definition): void {
    const { generators } = this.parts.sources;
    const format = kindOf(definition).tickFormat(definition);
    if (!format) return;
    if (definition.retired) generators.leave(format, definition.settings.name);
    else if (this.claimsWorkerIds) generators.open(format, definition);
  }

  /** Never rejects: a give-back that fails only leaves a gap. */
  private async place(keyspace: OpenKeyspace): Promise<void> {
    const { env, membership } = this.parts;
    const { definition, mayPrefetch: couldPrefetch } = keyspace;
    const { name, strict } = definition.settings;
    keyspace.assign(membership.ring.owners(name, spreadOf(definition)));
    keyspace.owned = keyspace.owners.some(membership.isSelf);
    keyspace.mayPrefetch = keyspace.owned && this.mayPrefetch && !strict && !definition.retired;
    keyspace.scopes?.review();
    if (!couldPrefetch || keyspace.mayPrefetch) return;
    await keyspace.issuer.segments?.release().catch((error: unknown) => {
      env.log.warn(
        { keyspace: name, cause: messageOf(error) },
        'could not give back unused IDs; they leave a gap',
      );
    });
  }

  /** A store that lost writes may give out again what this node has reserved, so the node drops all of it. */
  private forget(): void {
    for (const keyspace of this.keyspaces.values()) this.close(keyspace);
    this.parts.sources.generators.dropAll();
  }

  private close(keyspace: OpenKeyspace): void {
    keyspace.mayPrefetch = false;
    keyspace.issuer.segments?.drop();
    void keyspace.scopes?.close();
    this.keyspaces.delete(keyspace.definition.settings.name);
  }
}
