import { IdmintError, quote } from '../base/errors';
import { listText } from '../base/wording';

const EXPLAINED = 5;
const NAMED = 200;

const UNCHANGED = 'nothing was changed';

export const refusal = (message: string): IdmintError =>
  new IdmintError('INVALID_REQUEST', `${message}; ${UNCHANGED}`);

/** Corrects the end of a refusal that comes only after the command has frozen the store. */
export function refuseWhileFrozen(error: unknown): never {
  if (!(error instanceof IdmintError && error.message.endsWith(UNCHANGED))) throw error;
  const why = error.message.slice(0, -UNCHANGED.length);
  throw new IdmintError(error.reason, `${why}the cluster stays frozen until this command succeeds`);
}

/** More IDs than a counter can have reserved beyond what is known. */
export interface Margins {
  readonly general: bigint;
  /** By a keyspace's name, or by a prefix and "*". They take the place of the general one. */
  readonly own: ReadonlyMap<string, bigint>;
}

/** Gives each keyspace its margin, and collects all that need one of their own, so that one refusal names them all. */
export class MarginChoice {
  private readonly needs = new Map<string, string>();
  /** The longest comes first. */
  private readonly prefixes: string[];

  /** @param margins absent if nothing is unknown, as in a recovery from all journals */
  constructor(private readonly margins: Margins | undefined) {
    const patterns = [...(margins?.own.keys() ?? [])].filter((pattern) => pattern.endsWith('*'));
    this.prefixes = patterns.map((pattern) => pattern.slice(0, -1)).sort((a, b) => b.length - a.length);
  }

  get isExact(): boolean {
    return !this.margins;
  }

  get general(): bigint {
    return this.margins?.general ?? 0n;
  }

  own(name: string): bigint | undefined {
    if (!this.margins) return 0n;
    const { own } = this.margins;
    const prefix = this.prefixes.find((each) => name.startsWith(each));
    return own.get(name) ?? (prefix === undefined ? undefined : own.get(`${prefix}*`));
  }

  /** Notes that the general margin does not do for this keyspace. */
  require(name: string, why: string): void {
    if (this.own(name) === undefined && !this.needs.has(name)) this.needs.set(name, why);
  }

  /**
   * The general margin is a guess about the busiest keyspace, so it must not use up a small one.
   * @param left how many IDs the keyspace has left in the current period; 0 for other periods
   */
  of(name: string, left: bigint): bigint {
    const { general } = this;
    if (left > 0n && general >= left) {
      this.require(
        name,
        `a margin of ${general} would use up keyspace ${quote(name)}, which has ${left} IDs left; give it a smaller margin with --margin ${name}=N`,
      );
    }
    return this.own(name) ?? general;
  }

  /** @param names all keyspaces that can have a margin */
  refuseStrays(names: readonly string[]): void {
    const fits = (pattern: string): boolean =>
      names.some((name) =>
        pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern,
      );
    const stray = [...(this.margins?.own.keys() ?? [])].find((pattern) => !fits(pattern));
    if (stray !== undefined)
      throw refusal(`--margin names ${quote(stray)}, which is not a sequence or code keyspace`);
  }

  refuseUnmet(): void {
    const needs = [...this.needs].sort(([a], [b]) => (a < b ? -1 : 1));
    if (needs.length === 0) return;
    const reasons = needs.slice(0, EXPLAINED).map(([, why]) => why);
    const others = needs.slice(EXPLAINED).map(([name]) => name);
    if (others.length > 0)
      reasons.push(
        `these keyspaces also need their own margin (--margin 'PREFIX*=N' sets it for many at once): ${listText(others, NAMED)}`,
      );
    throw refusal(reasons.join('; '));
  }
}
