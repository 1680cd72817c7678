/** The connections' floors may take the total up to this multiple of the capacity. */
const CEILING = 1.5;

/**
 * Divides a capacity between connections. Each may hold as much as is still free, so one alone gets half,
 * n busy ones get a share of 1 / (n + 1) each, and a newcomer finds room.
 */
export class FairShare {
  private total = 0;
  private readonly held = new Map<unknown, number>();

  /** @param floor what a connection may always hold, because others may take nearly everything and never release it */
  constructor(
    private readonly capacity: number,
    private readonly floor: number,
  ) {}

  /** While this is false, no connection has reached its share. */
  get crowded(): boolean {
    return this.total * 2 >= this.capacity;
  }

  heldBy(connection: unknown): number {
    return this.held.get(connection) ?? 0;
  }

  fits(connection: unknown, amount: number): boolean {
    const { capacity, total } = this;
    return (
      total < capacity * CEILING && this.heldBy(connection) + amount <= Math.max(capacity - total, this.floor)
    );
  }

  take(connection: unknown, amount: number): void {
    this.held.set(connection, this.heldBy(connection) + amount);
    this.total += amount;
  }

  release(connection: unknown, amount: number): void {
    const rest = this.heldBy(connection) - amount;
    if (rest > 0) this.held.set(connection, rest);
    else this.held.delete(connection);
    this.total -= amount;
  }
}
