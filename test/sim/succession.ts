import { textsOf } from '../../dist/base/batch';
import type { IdmintError } from '../../dist/base/errors';
import type { Callers } from './callers';
import type { Checker } from './checker';
import type { Cluster, Process } from './cluster';
import { checkDate, chooseDate, mayRefuseDate } from './dates';
import type { Keyspace } from './keyspaces';
import { keepUnaware } from './unaware';

/** So many that calls still open new periods while the old keyspace is sealed. */
const DAYS_BACK = 30;

interface Place {
  readonly scope: string | undefined;
  readonly date: string | undefined;
}

/**
 * A keyspace that is retired and continued while calls to both go on.
 * The two print alike, so a number that both issue is the same ID twice.
 */
export class Succession {
  readonly old: Keyspace['spec'];
  private readonly heir: Keyspace['spec'];
  private readonly scopes: readonly (string | undefined)[];
  private readonly daily: boolean;
  /** The IDs of both keyspaces, by scope. */
  private readonly seen = new Map<string | undefined, Set<number>>();
  /** Each scope and date that has had an ID. */
  private readonly places = new Map<string, Place>();
  /** By scope and day, the lowest ID of a heir that shares the old keyspace's table, and the old one's highest. */
  private readonly borders = new Map<string, { old: number; heir: number }>();
  private stage: 'before' | 'under way' | 'done' = 'before';
  private keys = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly callers: Callers,
    private readonly checker: Checker,
  ) {
    const { dice } = cluster.world;
    const scoped = dice.chance(0.3);
    this.daily = dice.chance(0.6);
    this.scopes = scoped ? ['acme', '東京'] : [undefined];
    for (const scope of this.scopes) this.seen.set(scope, new Set());
    const shared = {
      ...(this.daily ? { kind: 'code', template: '{time:yyyyMMdd}{counter:4}' } : { kind: 'sequence' }),
      ...(scoped && { scoped }),
    };
    this.old = { name: 'old', ...shared, ...(!scoped && dice.chance(0.4) && { strict: true }) };
    const gapless = scoped || dice.chance(0.5);
    this.heir = { name: 'heir', ...shared, continues: 'old', ...(gapless && { gapless }) };
  }

  /** A few callers at once, each of which may come straight back for more. */
  burst() {
    const { world } = this.cluster;
    const { dice } = world;
    const call = async () => {
      const spec = this.stage === 'done' && dice.chance(0.6) ? this.heir : this.old;
      await this.drawAnywhere(spec);
      if (dice.chance(0.4)) world.after(dice.scale(1, 100) - 1, call);
    };
    for (let left = dice.between(1, 3); left > 0; left--) world.after(dice.scale(1, 40) - 1, call);
  }

  /** As an operator does it, who repeats each step until it succeeds. */
  async handOver() {
    const { cluster } = this;
    const { world } = cluster;
    if (this.callers.faulty && world.dice.chance(0.8))
      keepUnaware(cluster, world.dice.pick(cluster.ready()), (process) =>
        this.draw(process, this.old, this.choosePlace()),
      );
    this.stage = 'under way';
    this.burst();
    await this.insist('retire old', ({ node }) => node.admin.retire(this.old.name));
    await this.insist('create heir', ({ node }) => node.admin.create(this.heir));
    this.stage = 'done';
    world.note?.('', `keyspace ${JSON.stringify(this.heir)}`);
    world.count(`successions: ${describe(this.old)} to ${describe(this.heir)}`);
    this.burst();
  }

  /** Once all is calm. The heir issues once more wherever a call has been, which shows where it has started. */
  async finish() {
    const { cluster, callers } = this;
    const { world } = cluster;
    while (this.stage !== 'done') await world.sleep(250);
    await Promise.all(
      [...this.places.values()].map(async (place) => {
        while (await this.draw(world.dice.pick(cluster.ready()), this.heir, place)) await world.sleep(1_000);
      }),
    );
    if (callers.faulty) return;
    for (const ids of this.seen.values())
      for (const id of ids)
        if ((this.daily ? id % 1e4 : id) > 1 && !ids.has(id - 1))
          world.fail(`gap: old and heir left out the ID before ${id}`);
  }

  private async insist(what: string, call: (process: Process) => Promise<unknown>) {
    const { cluster, callers } = this;
    const { world } = cluster;
    let wasCutShort = false;
    for (; ; await world.sleep(300)) {
      const process = world.dice.pick(cluster.ready());
      if (!process) continue;
      // The process may die first.
      const refusal = await Promise.race([
        callers.on(process, what, () => call(process)),
        world.sleep(5_000).then(() => 'timeout' as const),
      ]);
      if (refusal === 'timeout') continue;
      if (!refusal || (refusal.reason === 'KEYSPACE_EXISTS' && (callers.faulty || wasCutShort))) return;
      // A clean stop is no fault, but it can end a call that has already written.
      if (refusal.reason === 'STOPPING' && !process.ready) wasCutShort = true;
      else if (!this.mayRefuse(refusal)) return world.fail(`wrong refusal: ${what}: ${refusal.message}`);
    }
  }

  private choosePlace(): Place {
    const { world } = this.cluster;
    const dated = this.daily && world.dice.chance(0.7);
    const date = dated ? chooseDate(world, world.dice.pick([1, DAYS_BACK])) : undefined;
    return { scope: world.dice.pick(this.scopes), date };
  }

  private async drawAnywhere(spec: Keyspace['spec']) {
    const process = this.cluster.world.dice.pick(this.cluster.ready());
    if (process) await this.draw(process, spec, this.choosePlace());
  }

  private async draw(process: Process, { name, gapless }: Keyspace['spec'], place: Place) {
    const { world } = this.cluster;
    const { scope, date } = place;
    const count = world.dice.between(1, 3);
    const idempotencyKey = gapless ? `k${this.keys++}` : undefined;
    const series = [name, scope, date].filter(Boolean).join(' ');
    const late = name === this.old.name && this.stage === 'done';
    const refusal = await this.callers.on(process, `${count} of ${series}`, async () => {
      const batch = await process.node.minter.issue({ keyspace: name, count, scope, date, idempotencyKey });
      const ids = textsOf(batch).map(Number);
      world.note?.(process.host.label, `gives ${series} ${ids}`);
      if (late) world.count('successions: old keyspace served afterwards');
      this.places.set(`${scope} ${date}`, place);
      const seen = this.seen.get(scope);
      for (const id of ids) {
        checkDate(world, name, id, date);
        if (seen.has(id)) world.fail(`duplicate: ${series} gave ${id}, which old or heir has given before`);
        seen.add(id);
        this.checker.record(id);
        if (this.old.scoped) this.checkBorder(name, scope, id);
      }
    });
    if (refusal?.message.includes('another continues it'))
      world.count('successions: calls refused as sealed');
    const retired =
      refusal?.reason === 'KEYSPACE_RETIRED' && name === this.old.name && this.stage !== 'before';
    if (refusal && date && mayRefuseDate(this.cluster, refusal, this.callers.faulty)) return refusal;
    if (refusal && !retired && !this.mayRefuse(refusal))
      world.fail(`wrong refusal: ${series}: ${refusal.message}`);
    return refusal;
  }

  /** The old keyspace needs no key, so an ID of it among the heir's would have no receipt in the heir's ledger. */
  private checkBorder(name: string, scope: string, id: number) {
    const series = `${scope} ${this.daily && Math.floor(id / 1e4)}`;
    const border = this.borders.get(series) ?? { old: 0, heir: Number.POSITIVE_INFINITY };
    this.borders.set(series, border);
    if (name === this.old.name) border.old = Math.max(border.old, id);
    else border.heir = Math.min(border.heir, id);
    if (border.old > border.heir)
      this.cluster.world.fail(`ledger: old "${scope}" gave ${border.old}, above the heir's ${border.heir}`);
  }

  private mayRefuse(refusal: IdmintError) {
    const { cluster, callers } = this;
    if (refusal.reason === 'FROZEN') return cluster.wasFrozen;
    return refusal.code === 'UNAVAILABLE' && callers.faulty;
  }
}

const describe = ({ scoped, gapless, kind }: Keyspace['spec']) =>
  [scoped && 'scoped', gapless && 'gapless', kind].filter(Boolean).join(' ');
