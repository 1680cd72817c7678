import { textsOf } from '../../../dist/base/batch';
import type { IdmintError } from '../../../dist/base/errors';
import type { Callers } from '../callers';
import type { Checker, WrongClocks } from '../checker';
import type { Cluster, Process } from '../cluster';
import { chooseDate, mayRefuseDate } from '../dates';
import { auditBackup, auditLedger } from './audit';
import type { TableKeyspace } from './keyspaces';
import { type Request, Series } from './series';

/** A node reads the store's clock over a round trip, which may take this long. */
const CLOCK_READING_MS = 3_000;
const MAX_ATTEMPTS = 4;

/** The applications, auditors and operators of scoped and gapless keyspaces. They call any node. */
export class TableCallers {
  /** The scopes of each keyspace. */
  readonly series: Series[][];
  private stopped = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly callers: Callers,
    private readonly checker: Checker,
    keyspaces: readonly TableKeyspace[],
    private readonly wrongClocks: WrongClocks,
  ) {
    this.series = keyspaces.map((keyspace) => {
      const mayForget = (writtenMs: number) => this.mayForget(keyspace, writtenMs);
      return keyspace.scopes.map((scope) => new Series(cluster.world, keyspace, scope, mayForget));
    });
  }

  /** A few callers at once, each of which may come straight back for more. */
  burst() {
    const { world } = this.cluster;
    const { dice } = world;
    const all = dice.pick(this.series);
    const call = async () => {
      const process = dice.pick(this.cluster.ready());
      if (this.stopped) return;
      if (process) await this.act(process, all);
      if (dice.chance(0.5)) world.after(dice.scale(1, 100) - 1, call);
    };
    for (let left = dice.between(1, 5); left > 0; left--) world.after(dice.scale(1, 40) - 1, call);
  }

  /** No caller begins another call. */
  stop() {
    this.stopped = true;
  }

  /** A new caller's only attempt. Resolves with the refusal, if any. */
  draw(process: Process, series: Series) {
    return this.attempt(process, series, series.begin(1, true));
  }

  /** Once all is calm. After `current`, the ledger has to explain each series to its very end. */
  async finish() {
    const { cluster, callers } = this;
    const { world } = cluster;
    const until = async (call: (process: Process) => Promise<unknown>) => {
      while (await call(world.dice.pick(cluster.ready()))) await world.sleep(1_000);
    };
    for (const all of this.series) {
      await until(async (process) =>
        (await Promise.all(all.map((each) => this.current(process, each)))).some(Boolean),
      );
      let lines = 0;
      const read = () => until((process) => this.ledger(process, all, 0, (count) => (lines = count)));
      await read();
      if (!callers.faulty) for (const series of all) series.checkNoGaps();
      const { rememberMs } = all[0].keyspace;
      // An entry that a wrong clock has stamped may stay for years.
      while (lines > 0 && Number.isFinite(rememberMs) && this.wrongClocks === 'none') {
        await world.sleep(rememberMs * 1.5);
        await read();
      }
    }
  }

  private current(process: Process, series: Series) {
    const { keyspace, scope } = series;
    const check = series.beginCurrent();
    return this.ask(process, `current of ${series.name}`, async () => {
      const batch = await process.node.minter.current({ keyspace: keyspace.spec.name, scope });
      check(batch && Number(textsOf(batch)[0]));
      this.cluster.world.count('tables: current IDs read');
    });
  }

  /** @param receive gets the number of lines */
  private ledger(
    process: Process,
    all: readonly Series[],
    pageSize: number,
    receive?: (lines: number) => void,
  ) {
    return this.ask(process, `the ledger of ${all[0].keyspace.spec.name}`, async () => {
      const lines = await auditLedger(process.node, all, pageSize);
      receive?.(lines);
      this.cluster.world.count('tables: ledgers read');
    });
  }

  private act(process: Process, all: readonly Series[]) {
    const { dice } = this.cluster.world;
    const series = all[dice.scale(1, all.length) - 1];
    const roll = dice.between(1, 100);
    if (roll <= 10) return this.current(process, series);
    if (roll <= 14) return this.advance(process, series);
    if (roll <= 17) return this.ledger(process, all, dice.pick([0, 0, 20]));
    // This reads without a permit. Where the store loses writes, the operator takes whole backups instead.
    if (roll <= 20 && !this.cluster.losses) return this.backup(process, all);
    const earlier = roll <= 32 && dice.pick([...series.requests.values()]);
    if (earlier) return this.attempt(process, series, earlier);
    const { daily, gapless } = series.keyspace;
    const date = daily && dice.chance(0.3) ? chooseDate(this.cluster.world) : undefined;
    const request = series.begin(dice.scale(1, 3), gapless || dice.chance(0.4), date);
    if (request.key && dice.chance(0.2)) this.attempt(dice.pick(this.cluster.ready()), series, request);
    return request.key ? this.insist(process, series, request) : this.attempt(process, series, request);
  }

  /** Tries again on any node after a refusal or a timeout. The attempts before may still be under way. */
  private async insist(first: Process, series: Series, request: Request) {
    const { world } = this.cluster;
    const { dice } = world;
    const timeoutMs = dice.scale(5, 3_000);
    for (let made = 0, process = first; made < MAX_ATTEMPTS && process && !this.stopped; made++) {
      const attempt = this.attempt(process, series, request);
      // A caller that crashes leaves a number that only the ledger explains.
      if (this.callers.faulty && dice.chance(0.1)) return world.fault('caller gives up', 'app');
      await Promise.race([attempt, world.sleep(timeoutMs)]);
      if (request.ids) return;
      world.count('keys: tried again');
      await world.sleep(dice.scale(1, 500));
      process = dice.pick(this.cluster.ready());
    }
  }

  private attempt(process: Process, series: Series, request: Request) {
    const { keyspace, scope, name } = series;
    const { count, key, date } = request;
    const what = `${count} of ${name}${date ? ` on ${date}` : ''}${key ? ` for ${key}` : ''}`;
    const issue = async () => {
      const call = { keyspace: keyspace.spec.name, count, scope, date, idempotencyKey: key };
      const ids = textsOf(await process.node.minter.issue(call)).map(Number);
      this.cluster.world.note?.(process.host.label, `gives ${name} ${ids}${key ? ` for ${key}` : ''}`);
      this.checker.record(ids[0]);
      series.answer(request, ids);
    };
    return this.ask(process, what, issue, date);
  }

  private advance(process: Process, series: Series) {
    const { world } = this.cluster;
    const { keyspace, scope } = series;
    const past = Math.max(0, ...series.highest.values()) + world.dice.scale(1, 20);
    series.pasts.add(past);
    return this.ask(process, `advance ${series.name} past ${past}`, async () => {
      const targets = [{ scope, past: `${past}` }];
      await process.node.scopeAdmin.advance({ name: keyspace.spec.name, targets, dryRun: false, caller: '' });
      // The answer does not say which day was advanced.
      if (!keyspace.daily) series.reach(past);
      world.count('tables: scopes advanced');
    });
  }

  private backup(process: Process, all: readonly Series[]) {
    return this.ask(process, `a backup of ${all[0].keyspace.spec.name}`, async () => {
      await auditBackup(process.node, all);
      this.cluster.world.count('tables: backups read');
    });
  }

  private async ask(process: Process, what: string, call: () => Promise<void>, date?: string) {
    const refusal = await this.callers.on(process, what, call);
    if (refusal && date && mayRefuseDate(this.cluster, refusal, this.callers.faulty)) return refusal;
    if (refusal && !this.mayRefuse(refusal))
      this.cluster.world.fail(`wrong refusal: ${what}: ${refusal.message}`);
    return refusal;
  }

  private mayRefuse({ code, reason, message }: IdmintError) {
    if (message.includes('closed for good')) this.cluster.world.count('periods: calls refused as closed');
    if (reason === 'FROZEN') return this.cluster.wasFrozen;
    return code === 'UNAVAILABLE' && this.callers.faulty;
  }

  private mayForget({ rememberMs }: TableKeyspace, writtenMs: number) {
    const { cluster, wrongClocks } = this;
    if (writtenMs <= cluster.losses?.marginUsedMs) return true;
    // A node and a store that agree on a wrong time cannot know better.
    if (wrongClocks === 'both') return Number.isFinite(rememberMs);
    // A node that was suspended is behind by both of its clocks.
    const slackMs = cluster.suspendedMs + (wrongClocks === 'nodes' ? CLOCK_READING_MS : 0);
    return cluster.world.nowMs - writtenMs + slackMs >= rememberMs;
  }
}
