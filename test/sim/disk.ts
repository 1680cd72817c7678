import type { Disk } from '../../dist/store/disk';
import { Ensemble } from './ensemble';
import type { Host } from './host';
import type { World } from './world';

interface File {
  text: string;
  /** How much of the text a loss of power leaves. -1 until the file's name is synced. */
  synced: number;
}

/** A machine's data directory. */
export class DataDirectory {
  readonly records = new Ensemble();
  fullUntilMs = 0;
  /** The newest transaction of the store that a process here has heard of as its own, and could write down. */
  knownTransaction = 0;
  private readonly files = new Map<string, File>();
  private boots = 0;

  constructor(private readonly world: World) {}

  get isFull() {
    return this.world.nowMs < this.fullUntilMs;
  }

  losePower() {
    this.boots++;
    this.knownTransaction = 0;
    for (const [name, file] of this.files) {
      if (file.synced < 0) this.files.delete(name);
      else
        file.text = file.text.slice(
          0,
          this.world.dice.pick([file.synced, (file.synced + file.text.length) >> 1]),
        );
    }
  }

  /** As one process sees it. */
  open(host: Host): Disk {
    const { files, world } = this;
    const soon = () => new Promise<void>((resolve) => host.after(world.dice.between(1, 8), resolve));
    return {
      bootId: `${this.boots}`,
      list: () => new Map(Array.from(files, ([name, { text }]) => [name, text.length])),
      async *lines(name) {
        if (!files.has(name)) throw new Error(`${name} is gone`);
        yield* files.get(name).text.split('\n').filter(Boolean);
      },
      remove: async (name) => void files.delete(name),
      create: (name) => {
        if (files.has(name)) throw new Error(`${name} exists already`);
        const file = { text: '', synced: -1 };
        files.set(name, file);
        return {
          append: (text) => {
            file.text += this.isFull ? text.slice(0, text.length >> 1) : text;
            if (this.isFull) throw new Error('no space left');
            return text.length;
          },
          async sync() {
            const { length } = file.text;
            await soon();
            if (files.get(name) !== file) throw new Error(`${name} was deleted`);
            file.synced = Math.max(file.synced, length);
          },
          close() {},
        };
      },
    };
  }
}
