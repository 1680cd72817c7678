import { type Command, Option } from 'commander';
import { chunks } from '../base/async';
import { about, IdmintError, messageOf, quote } from '../base/errors';
import { MAX_PAGE_SIZE } from '../base/limits';
import { readText } from '../base/text-file';
import { plural } from '../base/wording';
import type { AdminClient } from '../client/admin-client';
import type { ScopeRow } from '../formats/scope-csv';
import { parseInt63 } from '../formats/values';
import { addClientOptions, connectAdmin } from './connect';
import type { ClientFlags } from './options';
import { print } from './output';

interface AdvanceFlags extends ClientFlags {
  readonly past?: string;
  readonly as?: 'code' | 'count';
  readonly scope?: string;
  readonly from?: string;
  readonly assumeStopped?: boolean;
}

const PROGRESS_MS = 2_000;

export function addAdvanceCommand(group: Command): void {
  addClientOptions(
    group
      .command('advance <name>')
      .description('move a counter forward, so that it issues only IDs above a given one')
      .option('--past <id>', 'the last ID to skip; for a code, this may also be the value of its {counter}')
      .addOption(
        new Option('--as <kind>', 'whether --past is a whole code or a count, if it could be either').choices(
          ['code', 'count'],
        ),
      )
      .option('--scope <scope>', 'the scope to advance, in a scoped keyspace')
      .addOption(
        new Option(
          '--from <file>',
          'a CSV file of scopes and their last numbers ("-" for standard input)',
        ).conflicts(['past', 'as', 'scope']),
      )
      .option('--assume-stopped', 'confirm that the nodes which do not answer are stopped'),
  ).action(advance);
}

async function advance(name: string, flags: AdvanceFlags, command: Command): Promise<void> {
  const { scope, from, past } = flags;
  if (from !== undefined) return advanceFromFile(name, from, flags);
  if (past === undefined) command.error('error: advance needs --past ID, or --from FILE');
  if (flags.as === 'count' && parseInt63(past) === undefined)
    command.error(`error: ${quote(past)} is not a count; with --as count, --past must be a whole number`);
  const { advanceCounter } = await import('../client/admin.js');
  await advanceCounter(await connectAdmin(flags), name, past, flags);
  const where = scope === undefined ? '' : ` in the scope ${quote(scope)}`;
  return print(flags, { name, scope, past }, () => `${name} now issues only IDs above ${past}${where}`);
}

/** The node checks every row before the first is applied. */
async function advanceFromFile(name: string, file: string, flags: AdvanceFlags): Promise<void> {
  const { parseScopeCsv } = await import('../formats/scope-csv.js');
  const text = await readText(file, { stdin: true });
  const { header, rows } = about(file, () => parseScopeCsv(text));
  const admin = await connectAdmin(flags);
  const added = await sendAll(admin, name, rows, true);
  const { keyspace } = await admin.call('GetKeyspace', { name });
  const needed = (keyspace?.usage?.scopes ?? 0) + added;
  if (added > 0 && needed > (keyspace?.spec?.maxScopes ?? 0)) {
    throw new IdmintError(
      'TOO_MANY_SCOPES',
      `keyspace ${quote(name)} would have ${needed} scopes, which is past its limit; raise it with: idmint keyspace update ${name} --max-scopes N`,
    );
  }
  await sendAll(admin, name, rows, false).catch((error: unknown) => {
    throw new Error(`${messageOf(error)}; some rows may have been applied, and it is safe to run this again`);
  });
  const skipped = header === undefined ? '' : `; the first row, ${quote(header)}, was taken for a header`;
  return print(
    flags,
    { name, scopes: rows.length, newScopes: added, header },
    () =>
      `advanced ${plural(rows.length, 'scope')} of ${name}, ${added.toLocaleString('en')} of them new${skipped}`,
  );
}

/** Resolves with how many of the scopes are new. */
async function sendAll(
  admin: AdminClient,
  name: string,
  rows: readonly ScopeRow[],
  dryRun: boolean,
): Promise<number> {
  let done = 0;
  let added = 0;
  const report = (): boolean =>
    process.stderr.write(
      `${dryRun ? 'checked' : 'advanced'} ${done.toLocaleString('en')} of ${plural(rows.length, 'scope')}\n`,
    );
  const progress = setInterval(report, PROGRESS_MS);
  try {
    for (const targets of chunks(rows, MAX_PAGE_SIZE)) {
      added += (await admin.call('AdvanceScopes', { name, targets, dryRun })).newScopes;
      done += targets.length;
    }
    return added;
  } finally {
    clearInterval(progress);
  }
}
