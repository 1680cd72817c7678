import { randomInt, randomUUID } from 'node:crypto';
import type { IdmintClient } from '../../dist/client';
import type { AdminClient } from '../../dist/client/admin-client';
import { plainStub } from '../support/stub';
import { delay, eventually } from '../support/wait';
import { GaplessAudit, type LedgerLine } from './gapless-audit';

export const GAPLESS = 'gapless';

const SCOPES = ['acme', 'globex', 'initech'];
const CALLERS = 8;
const PAUSE_MS = 50;
/** About as long as a call takes, so that some end before their write and some after it. */
const HASTY_MS = 8;
const PATIENT_MS = 3_000;
const CRASH_SHARE = 0.25;
const FINISH_LIMIT_MS = 60_000;

interface Request {
  scope: string;
  idempotencyKey: string;
  count: number;
}
type Way = (request: Request) => Promise<(bigint | string)[]>;

/** Callers of a gapless keyspace who time out, crash, and ask again with the same key on any node. */
export class GaplessLoad {
  readonly audits = SCOPES.map((scope) => new GaplessAudit(scope));
  private readonly ways: Way[];
  private loops: Promise<void>[] = [];
  private state: 'running' | 'finishing' | 'stopped' = 'running';

  constructor(
    private readonly client: IdmintClient,
    servers: string[],
    private readonly note: (error: unknown, sentMs: number) => void,
  ) {
    this.ways = [HASTY_MS, PATIENT_MS].flatMap((timeoutMs): Way[] => [
      ({ count, ...labels }) => client.nextMany(GAPLESS, count, { ...labels, timeoutMs }),
      ...servers.map((address): Way => {
        const stub = plainStub(address, { timeoutMs });
        return async (request) => (await stub.call('Next', { keyspace: GAPLESS, ...request })).ids;
      }),
    ]);
  }

  async start(admin: AdminClient) {
    await admin.call('CreateKeyspace', {
      spec: { name: GAPLESS, kind: 'sequence', scoped: true, gapless: true },
    });
    this.loops = Array.from({ length: CALLERS }, async () => {
      while (this.state === 'running') await this.drawWithNewKey();
    });
  }

  /** Lets every open key get its answer, and compares each series with the ledger. Nothing may be failing. */
  async finish(admin: AdminClient) {
    this.state = 'finishing';
    let finished = false;
    void Promise.all(this.loops).then(() => (finished = true));
    await eventually(() => finished, { timeoutMs: FINISH_LIMIT_MS }).catch(() => {
      throw new Error('a key of the gapless keyspace never got its answer');
    });
    for (const audit of this.audits) {
      const { scope } = audit;
      const current = await this.client.current(GAPLESS, { scope, timeoutMs: FINISH_LIMIT_MS });
      audit.close(Number(current ?? 0), await eventually(() => ledgerOf(admin, scope)));
    }
  }

  async stop() {
    this.state = 'stopped';
    await Promise.all(this.loops);
  }

  private async drawWithNewKey() {
    const audit = this.audits[randomInt(SCOPES.length)];
    const request = { scope: audit.scope, idempotencyKey: randomUUID(), count: randomInt(1, 4) };
    const attempt = (sentMs: number) =>
      this.ways[randomInt(this.ways.length)](request).then(
        (ids) => {
          audit.record(request.idempotencyKey, request.count, ids.map(Number));
          // The audit has seen the answer, but a caller that crashes forgets it.
          return Math.random() >= CRASH_SHARE;
        },
        (error) => void this.note(error, sentMs),
      );
    for (let stored = false; !stored && this.state !== 'stopped'; await delay(PAUSE_MS)) {
      // Two attempts at once stand for a retry that overtakes the first call.
      const attempts = Array.from({ length: randomInt(1, 3) }, () => attempt(performance.now()));
      stored = (await Promise.all(attempts)).some(Boolean);
    }
  }
}

async function ledgerOf(admin: AdminClient, scope: string) {
  const lines: LedgerLine[] = [];
  let pageToken = '';
  do {
    const page = await admin.call('ListLedger', { name: GAPLESS, scope, pageToken });
    lines.push(...page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken !== '');
  return lines;
}
