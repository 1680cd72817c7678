import type { NodeProcess } from '../support/nodes';
import { plainStub, refusalOf } from '../support/stub';
import { eventually } from '../support/wait';

/** One of every kind. All nodes count `everywhere`, so each has writes of its own to miss. */
export const KEYSPACES = {
  small: { kind: 'snowflake', layout: 'js-safe' },
  orders: { kind: 'sequence', start: '1000', step: '3' },
  everywhere: { kind: 'sequence', spread: 'all' },
  ledger: { kind: 'sequence', strict: true },
  coupons: { kind: 'sequence', scramble: true, max: '999999999999' },
  invoices: { kind: 'code', template: 'INV-{time:yyyy}-{counter:10}', zone: 'Asia/Kolkata' },
  vouchers: { kind: 'code', template: 'V{counter:10}{check}', scramble: true },
  parcels: { kind: 'code', template: 'P{time:yyMMddHHmmss}{infix:2}{serial:4}', zone: 'America/New_York' },
  traces: { kind: 'uuid' },
};
export const ALL = ['default', ...Object.keys(KEYSPACES)];
export const COUNTED = ['orders', 'everywhere', 'ledger', 'coupons', 'invoices', 'vouchers'];
/** Far more than a test reserves. */
export const MARGIN = '100000000';

export async function createAll(node: NodeProcess) {
  const specs = Object.entries(KEYSPACES).map(([name, spec]) => ({ name, ...spec }));
  await node.admin.call('ApplyKeyspaces', { specs });
}

/** Every ID that a test was given. */
export class Ledger {
  readonly issued = new Map<string, string[]>();

  /** Draws from each keyspace on each node, and fails on a refusal or a repeat. */
  async draw(nodes: NodeProcess[], keyspaces = ALL, count = 20) {
    for (const node of nodes) {
      const stub = plainStub(node.address);
      for (const keyspace of keyspaces) {
        const { ids, textIds } = await stub.call('Next', { keyspace, count });
        this.issued.set(keyspace, [...(this.issued.get(keyspace) ?? []), ...ids, ...textIds]);
      }
    }
    this.expectNoRepeat();
  }

  /** As `draw`, once the nodes serve. Whatever they give before then counts too. */
  async drawWhenServing(nodes: NodeProcess[], keyspaces = ALL) {
    await eventually(() => this.draw(nodes, keyspaces), { timeoutMs: 30_000, intervalMs: 250 });
  }

  /** Asks for the kinds that reserve until each is refused as frozen, on every node and for this reason. */
  async expectFrozen(nodes: NodeProcess[], reason: RegExp) {
    const frozen = { code: 'UNAVAILABLE', reason: 'FROZEN', message: expect.stringMatching(reason) };
    for (const node of nodes) {
      for (const keyspace of ['default', ...COUNTED]) {
        const attempt = async () => expect(await refusalOf(this.draw([node], [keyspace], 1))).toEqual(frozen);
        await eventually(attempt, { timeoutMs: 30_000, intervalMs: 100 });
      }
      expect((await node.http('/readyz')).status).toBe(503);
      // The log has the reason for which the freeze began, which may be an earlier one.
      await eventually(() =>
        expect(node.log).toMatch(/"reason":".*idmint (recover|restore).*"issuing is frozen"/),
      );
    }
    this.expectNoRepeat();
  }

  private expectNoRepeat() {
    for (const [keyspace, ids] of this.issued)
      expect({ keyspace, repeats: ids.length - new Set(ids).size }).toEqual({ keyspace, repeats: 0 });
  }
}
