import { andOthers, durationText, listText } from '../base/wording';
import { MISSING_FOR_MS, type MissingMember } from '../cluster/attendance';
import { MAX_SKEW_MS } from '../cluster/timekeeper';
import type { Member__Output } from '../protocol/generated/idmint/v1/Member';

const NAMED = 5;

const namesOf = (members: readonly { name: string }[]): string =>
  listText(
    members.map(({ name }) => name),
    NAMED,
  );

/** What is wrong with the members, and what to do about it. A cause that several members share is told once. */
export function memberProblems(members: readonly Member__Output[], standalone: boolean): string[] {
  return [...freezes(members), ...outage(members, standalone), ...members.flatMap(problemsOf)];
}

export function missingProblems(missing: readonly MissingMember[], nowMs: number): string[] {
  return missing.map(({ name, address, missingSinceMs }) => {
    const seconds = (nowMs - missingSinceMs) / 1000;
    return (
      `${name} at ${address} vanished ${durationText(seconds)} ago without a clean stop; ` +
      'read its log and start it again, or check its connection to ZooKeeper. ' +
      `It is forgotten in ${durationText(MISSING_FOR_MS / 1000 - seconds)}, ` +
      `or at once with: idmint dismiss ${name.startsWith('-') ? '-- ' : ''}${name}`
    );
  });
}

/** Each reason for a freeze says what to do. */
function freezes(members: readonly Member__Output[]): string[] {
  return [...new Set(members.flatMap(({ health }) => health?.frozen || []))].map((reason) => {
    const frozen = members.filter(({ health }) => health?.frozen === reason);
    return `${namesOf(frozen)} ${frozen.length > 1 ? 'are' : 'is'} frozen: ${reason}`;
  });
}

function outage(members: readonly Member__Output[], standalone: boolean): string[] {
  const cutOff = members.filter(({ health }) => health && !health.storeConnected);
  if (cutOff.length === 0) return [];
  if (standalone) return ['the server has lost its store; read its log, and check the disk under --data-dir'];
  const advice = 'Do not restart nodes, because none can start without ZooKeeper';
  if (cutOff.length === members.length)
    return [
      `no member can reach ZooKeeper; check that most of its servers are up, with: echo srvr | nc HOST 2181. ${advice}`,
    ];
  const others = members.some(({ health }) => health?.storeConnected)
    ? 'but other members can; check the network and the DNS there'
    : "and the other members do not answer; check the network there, and then ZooKeeper's servers";
  return [`${namesOf(cutOff)} cannot reach ZooKeeper, ${others}. ${advice}`];
}

function problemsOf({ name, address, health }: Member__Output): string[] {
  if (!health)
    return [
      `${name} does not answer at ${address}; check that it is running, and that other nodes can reach that address`,
    ];
  // A freeze or an outage explains all else that is wrong with the member.
  if (health.frozen || !health.storeConnected) return [];
  const lacking = health.pools.filter(({ workerIds }) => workerIds.length === 0);
  const skewed = Math.abs(health.clockSkewSeconds) * 1000 > MAX_SKEW_MS;
  return [
    health.journalProblem !== undefined &&
      `${name}: ${health.journalProblem}; read its log, and check the disk under its --data-dir`,
    skewed &&
      `${name}'s clock is ${Math.round(health.clockSkewSeconds)} s from ZooKeeper's; ` +
        "fix the time synchronisation of its machine, or of ZooKeeper's leader",
    lacking[0] &&
      `${name} has no worker ID of ${lacking[0].pool}${andOthers(lacking)}, and uses the fallback counter; ` +
        (skewed ? 'fix its clock first' : 'look for nodes that keep crashing, or lower --worker-ids'),
    !health.ready && `${name} is not ready; wait if it is starting or stopping, and otherwise read its log`,
  ].filter((problem) => typeof problem === 'string');
}
