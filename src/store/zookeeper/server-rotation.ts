import { type Address, formatAddress } from '../../base/address';
import { within } from '../../base/async';
import { type Logger, systemClock, systemRandom } from '../../base/environment';
import { type Server, ServerName } from './server-name';

/** How long a round waits for all of its look-ups. A name that takes longer joins when its answer comes. */
const LOOKUP_WAIT_MS = 200;
/** Leaves time for a resolver to give up on a dead name server, by default after 5 s, and to ask the next. */
const FIRST_LOOKUP_LIMIT_MS = 10_000;

/** Gives every address of every name a turn. Each round looks the names up again, since servers move. */
export class ServerRotation {
  private readonly names: ServerName[];
  /** The servers that have not had their turn in this round, by address. */
  private readonly waiting = new Map<string, Server>();
  /** The addresses from each name's first look-up that have never had a turn. */
  private readonly untried = new Set<string>();
  private lastAddress: string | undefined;

  constructor(names: readonly Address[], log: Logger) {
    const add = (servers: Server[], isFirstLookup: boolean): void => {
      for (const server of servers) {
        const address = formatAddress(server.address);
        this.waiting.set(address, server);
        if (isFirstLookup) this.untried.add(address);
      }
    };
    this.names = names.map((name) => new ServerName(name, log, add));
  }

  /** The number of servers. A name without a known address counts as one. */
  get size(): number {
    return this.names.reduce((sum, { addressCount }) => sum + (addressCount || 1), 0);
  }

  /** Whether every server has had a turn, except those that DNS did not give in time. */
  get allTried(): boolean {
    return (
      this.untried.size === 0 &&
      this.names.every((name) => name.addressCount !== undefined || name.pendingMs >= FIRST_LOOKUP_LIMIT_MS)
    );
  }

  get dnsFaults(): string[] {
    return this.names.flatMap(({ fault }) => fault ?? []);
  }

  /** Drops the rest of the round, whose addresses may be out of date after a long session. */
  endRound(): void {
    this.waiting.clear();
  }

  /** Resolves with the next server to try; with nothing if no address is known at the moment. */
  async next(): Promise<Server | undefined> {
    if (this.waiting.size === 0) {
      const lookups = Promise.all(this.names.map((name) => name.lookUp()));
      await within(systemClock, LOOKUP_WAIT_MS, lookups).catch(() => {});
    }
    const address = this.nextAddress();
    if (address === undefined) return undefined;
    const server = this.waiting.get(address);
    this.waiting.delete(address);
    this.untried.delete(address);
    this.lastAddress = address;
    return server;
  }

  /**
   * Addresses are tried in sorted order, because DNS may shuffle its answers.
   * The first is chosen at random, so that nodes spread over the servers.
   */
  private nextAddress(): string | undefined {
    const { lastAddress } = this;
    const addresses = [...this.waiting.keys()].sort();
    return lastAddress === undefined
      ? addresses[Math.floor(systemRandom.fraction() * addresses.length)]
      : (addresses.find((address) => address > lastAddress) ?? addresses[0]);
  }
}
