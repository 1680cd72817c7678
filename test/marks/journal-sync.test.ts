import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { openDataDirectory } from '../../dist/cli/stores';
import { Journal } from '../../dist/marks/journal/journal';
import { openDisk } from '../../dist/store/disk';
import { cleanUp, onCleanUp, tempDirectory } from '../support/process';
import { quietEnv } from '../support/quiet';

afterEach(cleanUp);

async function openJournal() {
  const dataDir = tempDirectory();
  const store = await openDataDirectory(quietEnv, dataDir, 'member');
  onCleanUp(() => store.close());
  const directory = join(dataDir, 'journal');
  return { directory, journal: await Journal.open(quietEnv, { store, disk: openDisk(directory) }) };
}

const renewCopy = (journal: Journal) =>
  journal.renewCopy(async () => ({ generation: 1, takenAt: new Date().toISOString() }), []);

test('a log that a full copy has replaced before its last sync leaves no gap', async () => {
  const { journal, directory } = await openJournal();
  await renewCopy(journal);
  await renewCopy(journal);
  await journal.close();
  expect(readdirSync(directory).sort()).toEqual(['3.copy', '3.log']);
  expect(journal.state.gap).toBeUndefined();
});

test('a log that somebody else has deleted leaves a gap', async () => {
  const { journal, directory } = await openJournal();
  await renewCopy(journal);
  rmSync(join(directory, '2.log'));
  await journal.close();
  expect(journal.state.gap).toBe('its journal could not be synced');
});

test('a reader fails if a full copy replaces the files under it, and never skips a log', async () => {
  const { journal } = await openJournal();
  onCleanUp(() => journal.close());
  await journal.renewCopy(async (write) => {
    write([{ type: 'rows', table: 'chats', rows: 'old' }]);
    return { generation: 1, takenAt: new Date().toISOString() };
  }, []);
  journal.append([{ type: 'rows', table: 'chats', rows: 'new' }]);
  const reading = journal.read();
  await reading.next();
  await renewCopy(journal);
  const readRest = async () => {
    for await (const _ of reading);
  };
  await expect(readRest()).rejects.toMatchObject({ reason: 'BUSY' });
});

test('a journal opens only once its log is synced, so a loss of power cannot pass for a clean stop', async () => {
  const dataDir = tempDirectory();
  const store = await openDataDirectory(quietEnv, dataDir, 'member');
  onCleanUp(() => store.close());
  const disk = openDisk(join(dataDir, 'journal'));
  let isSynced = false;
  const create = (name: string) => {
    const file = disk.create(name);
    const sync = async () => {
      await file.sync();
      isSynced = true;
    };
    return { ...file, sync };
  };
  const journal = await Journal.open(quietEnv, { store, disk: { ...disk, create } });
  onCleanUp(() => journal.close());
  expect(isSynced).toBe(true);
});
