import { IdmintError } from '../../../src/base/errors';
import { Mark } from '../../../src/marks/mark';
import { missingRecord } from '../../../src/store/records';
import { quietEnv } from '../../support/quiet';

test("a frozen node does not report a period's lost keyspace as damage", async () => {
  const fence = {
    cluster: { record: { generation: 1 } },
    async refuseIfStoreIsLost() {
      throw new IdmintError('FROZEN', 'issuing is frozen');
    },
  };
  const store = { read: async () => undefined };
  const birth = { firstValue: async () => missingRecord('/counters/invoices'), conditions: async () => [] };
  const mark = new Mark({ env: quietEnv, store, fence }, '/counters/invoices/2030', birth);
  await expect(mark.read()).rejects.toMatchObject({ reason: 'FROZEN' });
});
