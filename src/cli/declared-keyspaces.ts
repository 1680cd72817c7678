import { BackgroundTask } from '../base/background-task';
import { IdmintError, toIdmintError } from '../base/errors';
import type { KeyspaceSpec } from '../formats/keyspace-spec';
import type { IdNode } from '../node/id-node';

export interface Declaration {
  /** Where the keyspaces were declared, for messages. */
  readonly source: string;
  readonly specs: readonly KeyspaceSpec[];
}

/** The keyspaces that a node applies when it starts. */
export class DeclaredKeyspaces {
  private readonly retrying: BackgroundTask;

  constructor(
    private readonly node: IdNode,
    private readonly declaration: Declaration,
  ) {
    this.retrying = new BackgroundTask(node.env, `apply ${declaration.source} yet`, () => this.retry());
  }

  /**
   * Rejects if the declaration is refused. If the node is frozen or the store is out of reach, it resolves and keeps
   * trying, because a frozen node must stay up to be recovered.
   */
  async apply(): Promise<void> {
    await this.applyOnce().catch((error: IdmintError) => {
      if (error.code !== 'UNAVAILABLE') throw error;
      this.retrying.kick();
    });
  }

  stop(): Promise<void> {
    return this.retrying.stop();
  }

  private async retry(): Promise<number> {
    await this.applyOnce().catch((error: IdmintError) => {
      if (error.code === 'UNAVAILABLE') throw error;
      // The node may be serving its other keyspaces by now, so this does not end it.
      this.node.env.log.error({ cause: error.message }, 'the declared keyspaces were refused');
    });
    return Number.POSITIVE_INFINITY;
  }

  private async applyOnce(): Promise<void> {
    const { fence, admin, env } = this.node;
    const { source, specs } = this.declaration;
    try {
      fence.refuseIfFrozen();
      const { created, updated, unchanged } = await admin.apply(specs, false);
      const counts = { created: created.length, updated: updated.length, unchanged: unchanged.length };
      env.log.info({ source, ...counts }, 'applied the declared keyspaces');
    } catch (error) {
      const { reason, message } = toIdmintError(error);
      throw new IdmintError(reason, `${source}: ${message}`);
    }
  }
}
