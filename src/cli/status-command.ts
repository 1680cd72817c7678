import type { Command } from 'commander';
import { type StatusTable, type StatusView, viewOf } from '../monitoring/status-view';
import { addClientOptions, connectAdmin } from './connect';
import { plainKeyspace } from './keyspace-commands';
import type { ClientFlags } from './options';
import { NEEDS_ATTENTION, print, table } from './output';

export function addStatusCommand(program: Command): void {
  addClientOptions(
    program
      .command('status')
      .description(`show members and keyspaces; exits with ${NEEDS_ATTENTION} if something needs attention`),
  ).action(async (flags: ClientFlags) => {
    const status = await (await connectAdmin(flags)).call('GetStatus', {});
    // Set this before printing, because a reader such as `head` may end the process.
    if (status.problems.length > 0) process.exitCode = NEEDS_ATTENTION;
    await print(flags, { ...status, keyspaces: status.keyspaces.map(plainKeyspace) }, () =>
      statusText(viewOf(status, Date.now())),
    );
  });
}

export function addDismissCommand(program: Command): void {
  addClientOptions(
    program
      .command('dismiss <member>')
      .description('stop warning about a member that vanished and is gone for good'),
  ).action(async (name: string, flags: ClientFlags) => {
    await (await connectAdmin(flags)).call('DismissMember', { name });
    await print(flags, { name, dismissed: true }, () => `dismissed ${name}`);
  });
}

function statusText({ title, verdict, problems, figures, members, keyspaces, callers }: StatusView): string {
  return [
    `${title}\n${table([], figures)}`,
    tableText(members),
    tableText(keyspaces),
    ...(callers.rows.length > 0 ? [tableText(callers)] : []),
    [verdict, ...problems.map((problem) => `attention: ${problem}`)].join('\n'),
  ].join('\n\n');
}

function tableText({ columns, rows, note }: StatusTable): string {
  const lines = [
    columns.map(({ title }) => title.toUpperCase()),
    ...rows.map((row) => row.map(({ text }) => text)),
  ];
  const widths = columns.map(({ numeric }, i) =>
    numeric ? Math.max(...lines.map((line) => line[i]?.length ?? 0)) : 0,
  );
  const [head = [], ...body] = lines.map((line) => line.map((text, i) => text.padStart(widths[i] ?? 0)));
  return table(head, body) + (note ? `\n${note}` : '');
}
