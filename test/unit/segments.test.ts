import { setImmediate } from 'node:timers/promises';
import { systemClock, systemRandom } from '../../src/core/environment';
import { RateMeter } from '../../src/core/rate-meter';
import { Segments } from '../../src/issuers/segments';

test('a node that becomes the owner during a write reserves no segment until the handover is over', async () => {
  let endHandover: () => void;
  const handover = new Promise<void>((resolve) => {
    endHandover = resolve;
  });
  const cluster = {
    env: { clock: systemClock, random: systemRandom, log: console },
    membership: { awaitHandover: () => handover },
  };
  const placement = { keeps: false, issued: new RateMeter(systemClock) };
  let mark = 0n;
  const supply = {
    spareLimit: (left) => left,
    async reserve({ least, spare }) {
      placement.keeps = true;
      const from = mark;
      mark += least + spare;
      return { from, to: mark, floor: 0n, left: 1_000_000n };
    },
  };
  const segments = new Segments(cluster, { supply, placement, start: 1n, step: 1n });

  await segments.take(3);
  await setImmediate();
  expect(mark).toBe(3n);

  endHandover();
  await setImmediate();
  expect(mark).toBe(1_003n);
});
