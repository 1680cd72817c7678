import { existsSync, readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:net';

// Ports come in blocks. Listening on a block's first port claims the block against every other
// process that uses this file, and the kernel lifts the claim when the process ends.
const BLOCK_SIZE = 32;
const FIRST_PORT = 10_240;
const BLOCKS = 680;
const RANGE_FILE = '/proc/sys/net/ipv4/ip_local_port_range';

const unused: number[] = [];
let turn: Promise<unknown> = Promise.resolve();

/** A loopback port that stays this process's own, even while nothing listens on it. */
export function freePort(): Promise<number> {
  const port = turn.then(takePort);
  turn = port.catch(() => {});
  return port;
}

export function freePorts(count: number): Promise<number[]> {
  return Promise.all(Array.from({ length: count }, freePort));
}

async function takePort() {
  for (;;) {
    const port = unused.shift();
    if (port === undefined) {
      await claimBlock();
      continue;
    }
    const probe = await listen(port);
    if (probe) return new Promise<number>((resolve) => probe.close(() => resolve(port)));
  }
}

async function claimBlock() {
  const [low, high] = existsSync(RANGE_FILE)
    ? readFileSync(RANGE_FILE, 'utf8').trim().split(/\s+/).map(Number)
    : [49_152, 65_535];
  const offset = Math.floor(Math.random() * BLOCKS);
  const all = Array.from(
    { length: BLOCKS },
    (_, index) => FIRST_PORT + ((index + offset) % BLOCKS) * BLOCK_SIZE,
  );
  // The kernel may give an ephemeral port to any outgoing connection, so those are a last resort.
  const safe = all.filter((first) => first + BLOCK_SIZE <= low || first > high);
  for (const first of safe.length > 0 ? safe : all) {
    const claim = await listen(first);
    if (!claim) continue;
    claim.unref();
    for (let port = first + 1; port < first + BLOCK_SIZE; port++) unused.push(port);
    return;
  }
  throw new Error('no block of loopback ports is free');
}

function listen(port: number) {
  return new Promise<Server | undefined>((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once('error', () => resolve(undefined));
    server.listen(port, '127.0.0.1', () => resolve(server));
  });
}
