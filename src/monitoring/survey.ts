import { messageOf } from '../base/errors';
import type { IdNode } from '../node/id-node';
import type { Forecast } from './forecast';
import type { Inspector } from './inspector';

/** The member that owns this key on the ring takes the survey. No keyspace can have this name. */
const SURVEYOR_KEY = '/survey';
const MIN_PAUSE_MS = 10_000;
const MAX_PAUSE_MS = 300_000;
/** A survey of many keyspaces is repeated less often, so that the store is left alone most of the time. */
const PAUSE_PER_DURATION = 20;

export interface PoolUsage {
  readonly pool: string;
  readonly size: number;
  readonly free: number;
}

export interface SurveyResult {
  readonly keyspaces: readonly Forecast[];
  /** How many keyspaces have a damaged definition, or a counter that could not be read. */
  readonly unreadable: number;
  readonly pools: readonly PoolUsage[];
  /** On the monotonic clock. */
  readonly takenMs: number;
}

/** Figures about the whole cluster that cost reads of the store. Only one member collects them, and only when asked. */
export class Survey {
  private result?: SurveyResult;
  private dueMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly node: Pick<
      IdNode,
      'env' | 'store' | 'fence' | 'membership' | 'lifecycle' | 'catalogue' | 'generators'
    >,
    private readonly inspector: Inspector,
  ) {}

  /** Never waits: it returns the last result, if this node is the surveyor, and starts the next when that is due. */
  latest(): SurveyResult | undefined {
    const { env, store, fence, membership, lifecycle } = this.node;
    const serving = lifecycle.phase === 'serving' && !fence.frozen;
    if (!serving || !membership.ring.owners(SURVEYOR_KEY, 1).some(membership.isSelf)) this.result = undefined;
    else if (store.session !== 0 && env.clock.monotonicMs() >= this.dueMs) void this.take();
    return this.result;
  }

  private async take(): Promise<void> {
    const { clock, log } = this.node.env;
    const startMs = clock.monotonicMs();
    let pauseMs = MIN_PAUSE_MS;
    this.dueMs = Number.POSITIVE_INFINITY;
    try {
      const keyspaces = await this.inspector.forecasts();
      const failed = keyspaces
        .filter(({ failure }) => failure)
        .map(({ definition }) => definition.settings.name);
      const unreadable = new Set([...failed, ...this.node.catalogue.damagedNames()]).size;
      const pools = await this.countWorkerIds();
      const takenMs = clock.monotonicMs();
      this.result = { keyspaces, unreadable, pools, takenMs };
      pauseMs = Math.min(MAX_PAUSE_MS, Math.max(pauseMs, (takenMs - startMs) * PAUSE_PER_DURATION));
    } catch (error) {
      log.warn({ cause: messageOf(error) }, 'could not survey the keyspaces and worker IDs');
    }
    this.dueMs = clock.monotonicMs() + pauseMs;
  }

  private async countWorkerIds(): Promise<PoolUsage[]> {
    const pools: PoolUsage[] = [];
    for (const pool of this.node.generators.pools()) {
      pools.push({ pool: pool.format.key, size: pool.size, free: await pool.countFree() });
    }
    return pools;
  }
}
