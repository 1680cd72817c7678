// Preloaded into a node by memory.ts. On SIGUSR2 it collects garbage, and writes down what is left.
const { renameSync, writeFileSync } = require('node:fs');

process.on('SIGUSR2', () => {
  globalThis.gc();
  // Buffers are freed a moment after their collection.
  setTimeout(() => {
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    const file = `${process.env.MEMORY_PROBE_DIRECTORY}/${process.pid}`;
    const reading = {
      liveMiB: (heapUsed + external) / 2 ** 20,
      residentMiB: rss / 2 ** 20,
      peakMiB: process.resourceUsage().maxRSS / 1024,
    };
    writeFileSync(`${file}.new`, JSON.stringify(reading));
    renameSync(`${file}.new`, file);
  }, 20);
});
