import { ADDRCONFIG, lookup } from 'node:dns';
import { type Address, formatAddress } from '../../base/address';
import { type Logger, systemClock } from '../../base/environment';

/** A look-up that takes longer is reported. */
const SLOW_LOOKUP_MS = 1000;

export interface Server {
  /** Its host is an IP address, so that dialling it involves no DNS. */
  readonly address: Address;
  /** For logs and errors. */
  readonly label: string;
}

/** One entry of the connect string, and the state of its DNS look-ups. An IP address resolves to itself. */
export class ServerName {
  /** The number of addresses that the latest look-up found. Absent until one has ended. */
  addressCount: number | undefined;
  private pending: { readonly startMs: number; readonly ended: Promise<void> } | undefined;
  private lastFault: string | undefined;

  constructor(
    private readonly name: Address,
    private readonly log: Logger,
    private readonly onFound: (servers: Server[], isFirstLookup: boolean) => void,
  ) {}

  /** How long the present look-up has taken; 0 if there is none. */
  get pendingMs(): number {
    return this.pending ? systemClock.monotonicMs() - this.pending.startMs : 0;
  }

  /** What is wrong with the present look-up, or else with the last one. */
  get fault(): string | undefined {
    const { pendingMs } = this;
    return pendingMs < SLOW_LOOKUP_MS
      ? this.lastFault
      : this.describe(`has had no answer for ${Math.round(pendingMs / 1000)} s`);
  }

  /**
   * It never rejects.
   * It joins a look-up that is under way, which cannot be cancelled and holds one of Node's few threads.
   */
  lookUp(): Promise<void> {
    this.pending ??= { startMs: systemClock.monotonicMs(), ended: this.resolve() };
    return this.pending.ended;
  }

  private async resolve(): Promise<void> {
    const { host, port } = this.name;
    const cancelWarning = systemClock.after(SLOW_LOOKUP_MS, () => this.report(this.describe('is slow')));
    const { error, hosts } = await addressesOf(host);
    cancelWarning();
    const { pendingMs } = this;
    this.pending = undefined;
    if (error) this.report(this.describe(`failed with ${error.code ?? error.message}`));
    else if (pendingMs < SLOW_LOOKUP_MS) this.lastFault = undefined;
    else this.report(this.describe(`took ${(pendingMs / 1000).toFixed(1)} s`));

    const isFirstLookup = this.addressCount === undefined;
    this.addressCount = hosts.length;
    const servers = hosts.map((ip) => ({
      address: { host: ip, port },
      label: formatAddress(this.name) + (ip === host ? '' : ` (${ip})`),
    }));
    this.onFound(servers, isFirstLookup);
  }

  private report(reason: string): void {
    this.log[this.lastFault ? 'debug' : 'warn']({ reason }, 'DNS is slow or failing for a ZooKeeper server');
    this.lastFault = reason;
  }

  private describe(outcome: string): string {
    return `the DNS look-up of ${this.name.host} ${outcome}`;
  }
}

function addressesOf(host: string): Promise<{ error: NodeJS.ErrnoException | null; hosts: string[] }> {
  return new Promise((resolve) =>
    lookup(host, { all: true, hints: ADDRCONFIG }, (error, found) =>
      resolve({ error, hosts: error ? [] : found.map(({ address }) => address) }),
    ),
  );
}
