const BURST = 1_000_000;

/** Counts the IDs that do not rise, which also keeps the compiler from dropping the loop. */
function burst(source) {
  let last = source.take();
  let falls = 0;
  for (let i = 1; i < BURST; i++) {
    const id = source.take();
    if (id <= last) falls++;
    last = id;
  }
  return falls;
}

function hotLoop(source, { refill, mustRise = true } = {}) {
  return async ({ seconds }) => {
    const startMs = performance.now();
    let ids = 0;
    while (performance.now() - startMs < seconds * 1000) {
      await refill?.(BURST);
      if (burst(source) > 0 && mustRise) throw new Error('the IDs did not rise');
      ids += BURST;
    }
    const rate = (1000 * ids) / (performance.now() - startMs);
    return { calls: rate, ids: rate };
  };
}

class Counter {
  // Past 2^31, as the buffer's IDs soon are: below that, V8 has a faster kind of number.
  last = 2 ** 32;

  take() {
    return ++this.last;
  }
}

module.exports = {
  async buffer({ server, keyspace, asNumber }) {
    const { IdmintClient } = require('../../../dist/client');
    const buffer = await new IdmintClient({ servers: [server] }).buffer(keyspace);
    const source = asNumber ? { take: () => buffer.takeNumber() } : buffer;
    return hotLoop(source, { refill: (count) => buffer.fill(count) });
  },

  async counter() {
    return hotLoop(new Counter());
  },

  async sapphire() {
    const { Snowflake } = require('@sapphire/snowflake');
    const snowflake = new Snowflake(Date.UTC(2026, 0));
    // Its sequence wraps within a millisecond, so its IDs do not always rise.
    return hotLoop({ take: () => snowflake.generate() }, { mustRise: false });
  },
};
