import { randomUUID } from 'node:crypto';
import type { IdmintClient } from '../../dist/client';
import type { AdminClient } from '../../dist/client/admin-client';
import { delay, eventually } from '../support/wait';

const KEYSPACE = 'exact';
const SCOPES = 4;
const PAUSE_MS = 20;
const EXAMPLES = 5;

/**
 * Checks that a scoped sequence always goes on with exactly the next number.
 * Each scope has one caller, who asks again with the same key until it is answered, so no number may be skipped.
 */
export class ExactLoad {
  private readonly last = Array<bigint>(SCOPES).fill(0n);
  private readonly violations: string[] = [];
  private loops: Promise<void>[] = [];
  private stopped = false;

  constructor(
    private readonly client: IdmintClient,
    private readonly note: (error: unknown, sentMs: number) => void,
  ) {}

  get numbers() {
    return Number(this.last.reduce((sum, each) => sum + each));
  }

  async start(admin: AdminClient) {
    await admin.call('CreateKeyspace', { spec: { name: KEYSPACE, kind: 'sequence', scoped: true } });
    this.loops = this.last.map((_, scope) => this.keepDrawing(scope));
  }

  /** Resolves once each scope has had an answer to a new call. */
  async goesOn() {
    const before = [...this.last];
    const moved = () => this.violations.length > 0 || this.last.every((id, i) => id > before[i] + 1n);
    await eventually(moved, { timeoutMs: 60_000 });
  }

  async stop() {
    this.stopped = true;
    await Promise.all(this.loops);
  }

  /** The first few. */
  findings() {
    return this.violations.slice(0, EXAMPLES);
  }

  private async keepDrawing(scope: number) {
    for (let idempotencyKey = randomUUID(); !this.stopped; await delay(PAUSE_MS)) {
      const sentMs = performance.now();
      try {
        const id = await this.client.next(KEYSPACE, { scope: `${scope}`, idempotencyKey });
        if (id !== this.last[scope] + 1n)
          this.violations.push(`${KEYSPACE}: ${id} came after ${this.last[scope]} in scope ${scope}`);
        this.last[scope] = id;
        idempotencyKey = randomUUID();
      } catch (error) {
        this.note(error, sentMs);
      }
    }
  }
}
