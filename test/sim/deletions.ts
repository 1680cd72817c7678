import { textsOf } from '../../dist/base/batch';
import type { IdmintError } from '../../dist/base/errors';
import { takeBackup } from '../../dist/recovery/take-backup';
import type { Callers } from './callers';
import type { Checker } from './checker';
import type { Cluster, Process } from './cluster';
import { keepUnaware } from './unaware';

const MAX_NAMES = 8;
const MAX_LIVES = 3;
/** A call may meet no keyspace, or another than the one that its scope and key were meant for. */
const MISSES = ['KEYSPACE_NOT_FOUND', 'INVALID_SCOPE', 'INVALID_IDEMPOTENCY_KEY', 'WRONG_KIND', 'BUSY'];

/** The keyspaces that have one name in turn. Each ID begins with the number of its keyspace's life. */
interface Story {
  readonly name: string;
  readonly ids: Set<string>;
  /** The life that the confirmed calls have left, or 0 for none. */
  life: number;
  /** Whether a call has failed that may have landed, or may land later. */
  isUncertain: boolean;
  isOver: boolean;
}

/**
 * Keyspaces that are made, deleted and made again with other settings, while calls race with the delete.
 * It holds that all the IDs of one name come from one keyspace, and that this keyspace stays.
 */
export class Deletions {
  private readonly stories: Story[] = [];
  private keys = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly callers: Callers,
    private readonly checker: Checker,
  ) {}

  async burst() {
    if (this.stories.length >= MAX_NAMES) return;
    const story = {
      name: `typo-${this.stories.length}`,
      ids: new Set<string>(),
      life: 0,
      isUncertain: false,
      isOver: false,
    };
    this.stories.push(story);
    await this.play(story);
    story.isOver = true;
  }

  /** Once all is calm. Every node must have the keyspace that the operator left, and issue from it. */
  async finish() {
    const { world } = this.cluster;
    while (!this.stories.every(({ isOver }) => isOver)) await world.sleep(250);
    const check = async (story: Story, process: Process) => {
      for (; ; await world.sleep(1_000)) {
        if (await this.callers.on(process, 'catch up', () => process.node.catalogue.sync())) continue;
        const refusal = await this.draw(process, story);
        if (!refusal || refusal.reason === 'KEYSPACE_NOT_FOUND') return !refusal;
      }
    };
    const checkAll = async (story: Story) => {
      for (const process of this.cluster.ready()) {
        const exists = await check(story, process);
        const life = exists ? lifeOf(story) : 0;
        if (!exists && story.ids.size > 0)
          world.fail(`delete: ${story.name} is gone, although it has issued IDs`);
        if (!story.isUncertain && life !== story.life)
          world.fail(`delete: ${story.name} is in life ${life}, not ${story.life}`);
      }
    };
    await Promise.all(this.stories.map(checkAll));
  }

  private async play(story: Story) {
    const { cluster } = this;
    const { world } = cluster;
    const { dice } = world;
    const { name } = story;
    for (let life = 1; life <= MAX_LIVES; life++) {
      const spec = this.chooseSpec(name, life);
      await this.insist(story, `create ${JSON.stringify(spec)}`, ['KEYSPACE_EXISTS'], ({ node }) =>
        node.admin.create(spec),
      );
      story.life = life;
      if (life > 1) world.count('deletions: names used again');
      if (life === MAX_LIVES || (life > 1 && dice.chance(0.5))) break;
      for (const process of cluster.ready())
        if (dice.chance(0.7)) this.callers.on(process, `open ${name}`, () => process.node.minter.open(name));
      await world.sleep(dice.scale(20, 2_000));
      if (this.callers.faulty && dice.chance(0.3))
        keepUnaware(
          cluster,
          dice.pick(cluster.ready()),
          (process) => story.life > life && this.draw(process, story),
        );
      if (dice.chance(0.4)) world.after(dice.scale(1, 60) - 1, () => this.drawAnywhere(story));
      if (dice.chance(0.2)) world.after(dice.scale(1, 60) - 1, () => this.backUp());
      await world.sleep(dice.between(0, 10));
      const refusal = await this.insist(
        story,
        `delete ${name}`,
        ['KEYSPACE_USED', 'KEYSPACE_NOT_FOUND'],
        ({ node }) => node.admin.delete(name),
      );
      if (refusal?.reason === 'KEYSPACE_USED') return world.count('deletions: refused');
      world.count(`deletions: of a ${spec.kind}${spec.gapless ? ' with a table' : ''}`);
      story.life = 0;
      if (dice.chance(0.15)) return;
      await world.sleep(dice.scale(1, 1_000));
    }
    for (let left = dice.between(0, 4); left > 0; left--) {
      this.drawAnywhere(story);
      await world.sleep(dice.scale(1, 1_000));
    }
  }

  private chooseSpec(name: string, life: number) {
    const { dice } = this.cluster.world;
    const kind = dice.pick([
      { kind: 'sequence', start: `${life}000000` },
      { kind: 'code', template: `${life}{time:yyyyMMdd}{counter:4}`, start: dice.pick(['1', '500']) },
    ]);
    const mode = dice.pick<{ strict?: true; gapless?: true; scoped?: true }>([
      {},
      { strict: true },
      { gapless: true },
      { gapless: true, scoped: true },
    ]);
    return { name, ...kind, ...mode };
  }

  /** Repeats the call until it succeeds or meets one of `final`. */
  private async insist(
    story: Story,
    what: string,
    final: string[],
    call: (process: Process) => Promise<unknown>,
  ) {
    const { cluster, callers } = this;
    const { world } = cluster;
    for (; ; await world.sleep(300)) {
      const process = world.dice.pick(cluster.ready());
      if (!process) continue;
      const outcome = await Promise.race([
        callers.on(process, what, () => call(process)),
        world.sleep(5_000).then(() => 'silent' as const),
      ]);
      if (outcome !== 'silent' && (!outcome || final.includes(outcome.reason))) return outcome;
      if (outcome !== 'silent') this.judge(what, outcome);
      story.isUncertain = true;
    }
  }

  private drawAnywhere(story: Story) {
    const process = this.cluster.world.dice.pick(this.cluster.ready());
    if (process) this.draw(process, story);
  }

  private async draw(process: Process, story: Story) {
    const { world } = this.cluster;
    const { name, ids } = story;
    const refusal = await this.callers.on(process, `an ID of ${name}`, async () => {
      const { gapless, scoped } = (await process.node.catalogue.find(name)).settings;
      const labels = {
        scope: scoped ? 'acme' : undefined,
        idempotencyKey: gapless ? `k${this.keys++}` : undefined,
      };
      const [id] = textsOf(await process.node.minter.issue({ keyspace: name, count: 1, ...labels }));
      world.note?.(process.host.label, `gives ${name} ${id}`);
      if (ids.has(id)) world.fail(`duplicate: ${name} gave ${id} twice`);
      ids.add(id);
      if (Number(id[0]) !== lifeOf(story)) world.fail(`delete: two keyspaces named ${name} have issued IDs`);
      this.checker.record(Number(id));
    });
    if (refusal?.message.includes('made again')) world.count('deletions: calls refused by a stale node');
    if (refusal && !MISSES.includes(refusal.reason)) this.judge(name, refusal);
    return refusal;
  }

  /** A record that a delete removes during a backup must not be reported as damage. */
  private async backUp() {
    const { world, losses } = this.cluster;
    const process = world.dice.pick(this.cluster.ready());
    if (!process) return;
    const refusal = await this.callers.on(process, 'a backup', async () => {
      for await (const { warnings } of takeBackup(process.node, false))
        if (warnings && !losses?.happened) world.fail(`delete: a backup warns that ${warnings[0]}`);
    });
    if (refusal?.message.includes('was deleted')) world.count('deletions: backups to be taken again');
  }

  private judge(what: string, refusal: IdmintError) {
    const { world, wasFrozen } = this.cluster;
    // A clean stop is no fault, but it can end a call.
    const isExcused =
      refusal.reason === 'FROZEN'
        ? wasFrozen
        : refusal.code === 'UNAVAILABLE' && (this.callers.faulty || refusal.reason === 'STOPPING');
    if (!isExcused) world.fail(`wrong refusal: ${what}: ${refusal.message}`);
  }
}

const lifeOf = ({ ids: [first] }: Story) => Number(first[0]);
