/** Reading the clock for every call would slow the fastest contenders most. */
const TIMED_ONE_IN = 8;

/**
 * Has each of `callers` make one call after another for `seconds`.
 * `keep` gets every answer, and returns how many IDs it held.
 */
async function closedLoop({ callers, seconds, timedOneIn = TIMED_ONE_IN }, call, keep) {
  const latencies = [];
  let calls = 0;
  let ids = 0;
  let running = true;
  setTimeout(() => {
    running = false;
  }, seconds * 1000);
  const startMs = performance.now();
  const caller = async () => {
    while (running) {
      const sentMs = calls++ % timedOneIn === 0 ? performance.now() : 0;
      const answer = await call();
      if (sentMs) latencies.push(performance.now() - sentMs);
      ids += keep(answer);
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  const elapsed = (performance.now() - startMs) / 1000;
  return { calls: calls / elapsed, ids: ids / elapsed, ...percentiles(latencies) };
}

function percentiles(latencies) {
  const sorted = Float64Array.from(latencies).sort();
  const at = (part) => sorted[Math.floor(part * (sorted.length - 1))];
  return { p50: at(0.5), p99: at(0.99), p999: at(0.999), max: at(1) };
}

module.exports = { closedLoop, percentiles };
