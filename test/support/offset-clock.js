// Preloaded into a process by fake-time.ts. Unlike libfaketime, it works wherever Node does.
const { readFileSync } = require('node:fs');

const read = () => Number(readFileSync(process.env.CLOCK_OFFSET_FILE, 'utf8'));
const trueNow = Date.now;
let offsetMs = read();

setInterval(() => {
  offsetMs = read();
}, 20).unref();
Date.now = () => trueNow() + offsetMs;
