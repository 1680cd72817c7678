import type { Command } from 'commander';
import type { GetStatusResponse__Output } from '../client/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../client/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../client/generated/idmint/v1/Member';
import { durationText, plural, rateText, runsOutText } from '../core/wording';
import { addClientOptions, connectAdmin } from './connect';
import { kindText, ownersText, plainKeyspace } from './keyspace-commands';
import type { ClientFlags } from './options';
import { print, table } from './output';

const NEEDS_ATTENTION = 2;

export function addStatusCommand(program: Command): void {
  addClientOptions(
    program
      .command('status')
      .description(`show members and keyspaces; exits with ${NEEDS_ATTENTION} if something needs attention`),
  ).action(async (flags: ClientFlags) => {
    const status = await (await connectAdmin(flags)).call('GetStatus', {});
    await print(flags, { ...status, keyspaces: status.keyspaces.map(plainKeyspace) }, () =>
      statusText(status),
    );
    if (status.problems.length > 0) process.exitCode = NEEDS_ATTENTION;
  });
}

function statusText({
  clusterId,
  standalone,
  members,
  keyspaces,
  keyspaceCount,
  problems,
}: GetStatusResponse__Output): string {
  const unlisted = keyspaceCount - keyspaces.length;
  return [
    `${standalone ? 'standalone server' : 'cluster'} ${clusterId}: ${plural(members.length, 'member')}, ${plural(keyspaceCount, 'keyspace')}`,
    table(
      ['MEMBER', 'ADDRESS', 'SHARE', 'STATE', 'WORKER IDS', 'CLOCK', 'WITHOUT STORE'],
      members.map(memberRow),
    ),
    table(['KEYSPACE', 'KIND', 'OWNERS', 'RATE', 'LEFT', 'RUNS OUT'], keyspaces.map(keyspaceRow)) +
      (unlisted > 0 ? `\nand ${unlisted} more` : ''),
    problems.length === 0 ? 'all is well' : problems.map((problem) => `attention: ${problem}`).join('\n'),
  ].join('\n\n');
}

function memberRow({ name, address, share, health }: Member__Output): string[] {
  const place = [name, address, `${(share * 100).toFixed(1)}%`];
  if (!health) return [...place, 'no answer', '-', '-', '-'];
  return [
    ...place,
    health.frozen ? 'frozen' : health.ready ? 'ready' : 'not ready',
    health.pools.map(({ workerIds }) => workerIds.join(',') || 'fallback').join(' ') || '-',
    `${health.clockSkewSeconds.toFixed(3)} s`,
    health.autonomySeconds === undefined ? '-' : durationText(health.autonomySeconds),
  ];
}

function keyspaceRow(keyspace: Keyspace__Output): string[] {
  const { spec, usage } = keyspace;
  const runsOut = runsOutText(usage?.runsOut, Date.now());
  return [
    spec?.name ?? '',
    kindText(keyspace),
    ownersText(keyspace),
    rateText(usage?.rate ?? 0),
    usage?.left ?? '-',
    runsOut,
  ];
}
