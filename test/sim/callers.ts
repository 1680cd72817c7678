import type { Batch } from '../../dist/base/batch';
import type { IdmintError } from '../../dist/base/errors';
import { PATHS } from '../../dist/store/paths';
import type { Checker } from './checker';
import type { Cluster, Process } from './cluster';
import { chooseDate, mayRefuseDate } from './dates';
import { canAdvance, type Keyspace, LATECOMER } from './keyspaces';

/** Applications and operators. They call any node, as a plain stub behind a balancer does. */
export class Callers {
  /** Whether a node may answer `UNAVAILABLE` for a kind that counts. */
  faulty = false;
  private latecomer: 'absent' | 'perhaps made' | 'made' | 'perhaps retired' = 'absent';

  constructor(
    private readonly cluster: Cluster,
    private readonly checker: Checker,
    private readonly keyspaces: readonly Keyspace[],
  ) {}

  /** A few callers at once, each of which may come straight back, to any node, for more. */
  burst() {
    const { world } = this.cluster;
    const { dice } = world;
    const keyspace = this.latecomer !== 'absent' && dice.chance(0.2) ? LATECOMER : dice.pick(this.keyspaces);
    const call = async () => {
      const process = dice.pick(this.cluster.ready());
      const date = keyspace.daily && dice.chance(0.3) ? chooseDate(world) : undefined;
      if (process) await this.draw(process, keyspace, dice.scale(1, keyspace.most), date);
      if (dice.chance(0.5)) world.after(dice.scale(1, 300) - 1, call);
    };
    for (let left = dice.between(1, 5); left > 0; left--) world.after(dice.scale(1, 40) - 1, call);
  }

  draw(process: Process, keyspace: Keyspace, count: number, date?: string) {
    const { name } = keyspace.spec;
    const check = this.checker.begin(keyspace, count, date);
    const receive = (batch: Batch) => {
      const ids = check(batch);
      this.cluster.world.note?.(
        process.host.label,
        `gives ${name} ${ids[0]}${count > 1 ? ` … ${ids.at(-1)}` : ''}`,
      );
    };
    return this.ask(process, keyspace, count, receive, date);
  }

  /** Resolves with the refusal, if any. Never, if the process dies first. */
  ask(process: Process, keyspace: Keyspace, count: number, receive: (batch: Batch) => void, date?: string) {
    const { world } = this.cluster;
    const { name } = keyspace.spec;
    const made = this.latecomer === 'made';
    return this.on(process, `${count} of ${name}${date ? ` on ${date}` : ''}`, async () => {
      receive(await process.node.minter.issue({ keyspace: name, count, date }));
    }).then((refusal) => {
      if (refusal && date && mayRefuseDate(this.cluster, refusal, this.faulty)) return refusal;
      if (refusal && !this.mayRefuse(keyspace, refusal, made))
        world.fail(`wrong refusal: ${refusal.message}`);
      return refusal;
    });
  }

  /** To a little past the highest ID so far, which is mostly within some node's segment. */
  async advance(process: Process, keyspace: Keyspace, assumeStopped: boolean) {
    const { checker } = this;
    const { world } = this.cluster;
    const { name } = keyspace.spec;
    let past = world.dice.scale(1, 200);
    past += [...checker.idsOf(keyspace)].reduce((a, b) => Math.max(a, b), 0);
    return this.administer(process, `advance ${name} past ${past}`, async () => {
      await process.node.admin.advance(name, { past: `${past}` }, assumeStopped);
      checker.advanced(keyspace, past);
      world.count('advances confirmed');
    });
  }

  /** One admin call, whatever else is going on. */
  async meddle(process: Process) {
    const { dice } = this.cluster.world;
    const { admin } = process.node;
    const keyspace = dice.pick(this.keyspaces);
    const { name, max, scramble } = keyspace.spec;
    if (canAdvance(keyspace) && dice.chance(0.6)) {
      await this.advance(process, keyspace, false);
    } else if (dice.chance(0.6)) {
      const raises = max && !scramble && dice.chance(0.3);
      // An update that fails may land all the same, so the higher `max` counts from now.
      const change = raises ? { max: keyspace.raise() } : { spread: dice.pick(['1', '2', 'all']) };
      await this.administer(process, `update ${name} ${JSON.stringify(change)}`, () =>
        admin.update({ name, ...change }),
      );
    } else if (this.latecomer === 'absent') {
      this.latecomer = 'perhaps made';
      if (!(await this.administer(process, 'create late', () => admin.create(LATECOMER.spec))))
        this.latecomer = 'made';
    } else if (this.latecomer === 'made') {
      this.latecomer = 'perhaps retired';
      await this.administer(process, 'retire late', () => admin.retire(LATECOMER.spec.name));
    }
  }

  private mayRefuse(keyspace: Keyspace, { code, reason }: IdmintError, made: boolean) {
    if (reason === 'KEYSPACE_NOT_FOUND') return keyspace === LATECOMER && !made;
    if (reason === 'KEYSPACE_RETIRED') return keyspace === LATECOMER && this.latecomer === 'perhaps retired';
    if (code === 'OUT_OF_RANGE' && this.cluster.losses?.happened) return true;
    if (reason === 'KEYSPACE_EXHAUSTED') return this.nearlySpent(keyspace);
    // Any other freeze is a false alarm.
    if (reason === 'FROZEN') return this.cluster.wasFrozen;
    // Load alone can fill the tiny layouts.
    return code === 'UNAVAILABLE' && (this.faulty || !keyspace.counts);
  }

  /** Only nearly: a refused call may be large, and a give-back may have come since. */
  private nearlySpent({ spec, size, most }: Keyspace) {
    const mark = JSON.parse(this.cluster.ensemble.read(PATHS.counter(spec.name)).data);
    return Number(mark.value) + most > size * 0.95;
  }

  private async administer(process: Process, what: string, call: () => Promise<unknown>) {
    const refusal = await this.on(process, what, call);
    if (refusal && ['INTERNAL', 'DATA_LOSS', undefined].includes(refusal.code))
      this.cluster.world.fail(`wrong refusal: ${what}: ${refusal.message}`);
    return refusal;
  }

  /** Has a process serve a call. Resolves with the refusal, if any. Never, if the process dies first. */
  on(process: Process, what: string, call: () => Promise<unknown>) {
    const { world } = this.cluster;
    const { host } = process;
    world.count('calls');
    return new Promise<IdmintError | undefined>((resolve) =>
      host.deliver(0, () => {
        world.note?.(host.label, `is asked: ${what}`);
        process.serve(call()).then(
          () => resolve(undefined),
          (error) => {
            world.count('calls refused');
            world.note?.(host.label, `refuses ${what}: ${error.message}`);
            resolve(error);
          },
        );
      }),
    );
  }
}
