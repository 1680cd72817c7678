import { clusterRecord, readCluster } from '../../../dist/marks/cluster-record';
import { initCluster } from '../../../dist/node/init-cluster';
import { Recovery } from '../../../dist/recovery/recover';
import { PATHS } from '../../../dist/store/paths';
import { put } from '../../../dist/store/records';
import { directStore } from '../../support/direct-store';
import { cleanUp, onCleanUp } from '../../support/process';
import { quietEnv } from '../../support/quiet';
import { startZooKeeper } from '../../support/zookeeper';

jest.setTimeout(60_000);
afterEach(cleanUp);

/** A real store, and two nodes that are only lists of journal entries. */
async function twoJournals() {
  const zookeeper = await startZooKeeper();
  onCleanUp(() => zookeeper.close());
  const store = await directStore(zookeeper.connectString());
  await initCluster(quietEnv, store);
  const { clusterId, record } = await readCluster(store);
  const { generation } = record;
  const enrolled = (name: string, enrolment: number) =>
    ({ type: 'node', nodeId: name, name, generation, enrolment }) as const;
  const whole = (): object[] => [
    { type: 'cluster', clusterId, record },
    { type: 'copy', number: 1, generation, takenAt: new Date().toISOString(), bytes: 0 },
    enrolled('a', 1),
    enrolled('b', 1),
  ];
  const journals = { a: whole(), b: whole() };
  const frozen = async () => (await readCluster(store)).record.frozen;

  /** @param meanwhile runs after the freeze, between the reading of the two journals */
  const recover = (meanwhile?: () => unknown) => {
    const source = {
      survey: async (name: string) => ({ nodeId: name, name, frozen: (await frozen()) ?? 'lost writes' }),
      async *readJournal(name: string) {
        if (name === 'b' && (await frozen())) await meanwhile?.();
        yield journals[name];
      },
    };
    const request = { addresses: ['a', 'b'], report() {} };
    return new Recovery({ env: quietEnv, store }, clusterId, source, request).run();
  };
  return { store, journals, enrolled, frozen, recover };
}

test('a recovery that another one has overtaken does not blame a data directory', async () => {
  const { store, journals, enrolled, recover } = await twoJournals();
  const overtake = async () => {
    const { clusterId, record, version } = await readCluster(store);
    await store.commit([
      put(clusterRecord, PATHS.cluster(clusterId), { ...record, frozen: undefined }, version),
    ]);
    journals.b.push(enrolled('a', 2));
  };
  await expect(recover(overtake)).rejects.toThrow(/another recovery or restore/);
});

test('a refusal after the freeze says that the cluster is frozen', async () => {
  const { journals, enrolled, frozen, recover } = await twoJournals();
  const { message } = await recover(() => journals.b.push(enrolled('newcomer', 1))).catch((error) => error);
  expect(await frozen()).toBeDefined();
  expect(message).toMatch(/newcomer \(it was not reached\).*the cluster stays frozen/);
  expect(message).not.toContain('nothing was changed');
});

test('a journal that a loss of power has cut short is not called an older copy', async () => {
  const { journals, enrolled, recover } = await twoJournals();
  journals.a.push({ type: 'gap', reason: 'its machine may have lost power' });
  journals.b.push(enrolled('a', 2));
  await expect(recover()).rejects.toThrow('a (its machine may have lost power)');
});
