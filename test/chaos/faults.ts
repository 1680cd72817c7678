import { createHash } from 'node:crypto';
import type { TcpProxy } from '../support/proxy';
import { delay, eventually } from '../support/wait';
import type { Member, Rig } from './rig';

interface Target {
  rig: Rig;
  member: Member;
  offsetMs: number;
}
type Fault = (target: Target) => unknown;

const links =
  (act: (proxy: TcpProxy) => void): Fault =>
  ({ member }) =>
    member.toZooKeeper.forEach(act);

/** Waits for the reply that it cuts, which a node without a quorum may never get. */
async function cutMidReply(proxies: TcpProxy[]) {
  const dials = () => proxies.reduce((sum, { accepted }) => sum + accepted, 0);
  const before = dials();
  for (const proxy of proxies) proxy.cutMidReply();
  await eventually(() => dials() > before, { timeoutMs: 2_000 }).catch(() => {});
}

const NODE_FAULTS: Record<string, Fault> = {
  'node killed': ({ member }) => member.end('kill'),
  'node stopped cleanly': ({ member }) => member.end('stop'),
  'node paused': ({ member }) => member.node.pause(),
  'node cut off from everything': ({ member }) => {
    for (const proxy of [member.front, ...member.toZooKeeper]) proxy.blackHole();
  },
  'link to ZooKeeper cut in mid-reply': ({ member }) => cutMidReply(member.toZooKeeper),
  'link to ZooKeeper black-holed': links((proxy) => proxy.blackHole()),
  'replies from ZooKeeper lost': async ({ member }) => {
    for (const proxy of member.toZooKeeper) proxy.hold('replies');
    await delay(200);
    for (const proxy of member.toZooKeeper) proxy.cut();
  },
  'writes to ZooKeeper landing late': async ({ member }) => {
    for (const proxy of member.toZooKeeper) proxy.hold('requests');
    await delay(200);
    for (const proxy of member.toZooKeeper) proxy.cutClients();
  },
  'link to a node cut in mid-reply': ({ member }) => cutMidReply([member.front]),
  'link to a node black-holed': ({ member }) => member.front.blackHole(),
};

const ZOOKEEPER_FAULTS: Record<string, Fault> = {
  'ZooKeeper leader killed': async ({ rig }) => (await rig.zookeeper.leader()).kill(),
  'ZooKeeper leader paused': async ({ rig }) => (await rig.zookeeper.leader()).pause(),
  'ZooKeeper quorum lost': async ({ rig }) => {
    const leader = await rig.zookeeper.leader();
    await Promise.all(rig.zookeeper.servers.filter((each) => each !== leader).map((each) => each.kill()));
  },
  'all of ZooKeeper killed': ({ rig }) => rig.zookeeper.kill(),
};

/** A clock stays wrong until the next of these, so that nodes restart and reconnect under it. */
const CLOCK_FAULTS: Record<string, Fault> = {
  "a node's clock stepped": ({ rig, member, offsetMs }) => rig.stepClock(member.clock, offsetMs),
  "ZooKeeper's clock stepped": async ({ rig, offsetMs }) => rig.stepClock(await rig.leaderClock(), offsetMs),
};

const FAULTS = { ...NODE_FAULTS, ...ZOOKEEPER_FAULTS, ...CLOCK_FAULTS };

export interface Round {
  faults: { name: string; member: number; offsetMs: number; afterMs: number }[];
  holdMs: number;
}

/** Random numbers that the seed fixes. */
export function drawsOf(seed: string) {
  let draws = 0;
  const fraction = () => createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  return { fraction, below: (limit: number) => Math.floor(fraction() * limit) };
}

/** Rounds of overlapping faults. The seed fixes them, though not how real processes fall between them. */
export function* schedule(seed: string): Generator<Round, never> {
  const { fraction, below } = drawsOf(seed);
  const draw = (faults: object, member = below(3)) => ({
    name: Object.keys(faults)[below(Object.keys(faults).length)],
    member,
    // From 0.3 s to a year, either way.
    offsetMs: Math.round(300 * 1e8 ** fraction()) * (below(2) ? 1 : -1),
    afterMs: below(250),
  });
  for (;;) {
    const first = below(3);
    const faults = [draw(NODE_FAULTS, first)];
    if (fraction() < 0.8) faults.push(draw(NODE_FAULTS, (first + 1) % 3));
    if (fraction() < 0.5) faults.push(draw(ZOOKEEPER_FAULTS));
    // First, while there is still a leader.
    if (fraction() < 0.4) faults.unshift(draw(CLOCK_FAULTS));
    // Some outlast the nodes' sessions of 3 s.
    yield { faults, holdMs: fraction() < 0.25 ? 3_500 + below(1_000) : 200 + below(1_000) };
  }
}

export async function inflict(rig: Rig, { faults, holdMs }: Round) {
  for (const { name, member, offsetMs, afterMs } of faults) {
    await delay(afterMs);
    await FAULTS[name]({ rig, member: rig.members[member], offsetMs });
  }
  await delay(holdMs);
}

/** Ends every fault but a wrong clock. */
export async function heal(rig: Rig) {
  rig.zookeeper.resume();
  for (const { node, front, toZooKeeper } of rig.members) {
    for (const proxy of [front, ...toZooKeeper]) proxy.release();
    node.resume();
  }
  await rig.startZooKeeper();
  const down = rig.members.filter(({ node }) => node.pid === undefined);
  await Promise.all(down.map(restart));
}

/** As a supervisor would: a node that loses ZooKeeper while it starts says so and exits. */
async function restart(member: Member) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await member.start();
    } catch (error) {
      if (attempt === 5 || !/\serror: .*(ZooKeeper|connection to)/.test(`${error}`)) throw error;
    }
  }
}
