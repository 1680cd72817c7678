// Counts upwards in a data directory until a write fails, printing each confirmed count.
import { writeSync } from 'node:fs';
import { systemClock } from '../../dist/base/environment';
import { messageOf } from '../../dist/base/errors';
import { EmbeddedStore } from '../../dist/store/embedded/embedded-store';

const MAX_WRITES = 20_000;
const print = (line: unknown) => writeSync(1, `${line}\n`);

async function main() {
  const store = await EmbeddedStore.open(process.argv[2], systemClock);
  store.onSessionChange(() => print(`session ${store.session}`));
  const write = (version: number, data: string) => store.commit([{ type: 'set', path: '/', data, version }]);
  await store.createRoot();
  let version = (await store.read('/'))?.version ?? 0;
  try {
    for (; version < MAX_WRITES; version++) {
      await write(version, 'x'.repeat(10_000));
      print(version + 1);
    }
  } catch (error) {
    print(messageOf(error));
    await write(version, '').then(
      () => print('accepted'),
      (later) => print(`${later.failure}: ${later.message}`),
    );
  }
  await store.close();
}

main().catch((error) => print(messageOf(error)));
