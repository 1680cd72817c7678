import type { Command } from 'commander';
import { jsonLine } from '../base/json-line';
import { MAX_PAGE_SIZE } from '../base/limits';
import { addClientOptions, connectAdmin } from './connect';
import type { ClientFlags } from './options';
import { table, write } from './output';
import { numberFrom } from './parsers';

// The lists that may be too long for memory. They are fetched and printed a page at a time.

interface ListFlags extends ClientFlags {
  readonly limit?: number;
}

type LedgerFlags = ListFlags & Partial<Record<'scope' | 'id' | 'idempotencyKey' | 'from' | 'to', string>>;

const addLimit = (command: Command): Command =>
  addClientOptions(
    command.option(
      '--limit <count>',
      'stop after this many (default: all)',
      numberFrom(1, Number.MAX_SAFE_INTEGER),
    ),
  );

export function addScopesCommand(group: Command): void {
  addLimit(
    group
      .command('scopes <name>')
      .description("list a keyspace's scopes and their last IDs; with --json, one object on each line")
      .option('--after <scope>', 'begin after this scope'),
  ).action(async (name: string, flags: ListFlags & { after?: string }) => {
    const admin = await connectAdmin(flags);
    let { after } = flags;
    await printPages(
      flags,
      async (pageSize) => {
        const { scopes, more } = await admin.call('ListScopes', { name, after, pageSize });
        after = scopes.at(-1)?.scope;
        return { items: scopes, more };
      },
      ['SCOPE', 'COUNT', 'CURRENT'],
      ({ scope, count, current }) => [scope, count, current ?? '-'],
    );
  });
}

export function addLedgerCommand(program: Command): void {
  addLimit(
    program
      .command('ledger <keyspace>')
      .description(
        'list which idempotency key got which ID, and which IDs were skipped; with --json, one object on each line',
      )
      .option('--scope <scope>', 'only this scope')
      .option('--id <id>', 'only this ID; a bare number means that {counter} in any period')
      .option('--idempotency-key <key>', 'only this key')
      .option(
        '--from <time>',
        "the first month (2027-03), day (2027-03-01) or moment, in the keyspace's zone",
      )
      .option('--to <time>', 'the last month, day or moment; all of it is included'),
  ).action(async (name: string, flags: LedgerFlags) => {
    const admin = await connectAdmin(flags);
    const { scope, id, idempotencyKey, from, to } = flags;
    let pageToken = '';
    await printPages(
      flags,
      async (pageSize) => {
        const page = await admin.call('ListLedger', {
          name,
          scope,
          id,
          idempotencyKey,
          from,
          to,
          pageSize,
          pageToken,
        });
        pageToken = page.nextPageToken;
        return { items: page.entries, more: pageToken !== '' };
      },
      ['ID', 'SCOPE', 'TIME', 'CALLER', 'KEY'],
      (entry) => [
        entry.jump ? `${entry.id} to ${entry.lastId}` : entry.id,
        entry.scope ?? '-',
        entry.time,
        entry.caller || '-',
        entry.idempotencyKey ?? `(${entry.jump} skipped ${entry.skipped})`,
      ],
    );
  });
}

async function printPages<Item>(
  { json, limit = Number.POSITIVE_INFINITY }: ListFlags,
  nextPage: (size: number) => Promise<{ items: readonly Item[]; more: boolean }>,
  head: readonly string[],
  rowOf: (item: Item) => string[],
): Promise<void> {
  for (let printed = 0, more = true; more && printed < limit; ) {
    const page = await nextPage(Math.min(MAX_PAGE_SIZE, limit - printed));
    const { items } = page;
    const text = json
      ? items.map((item) => jsonLine(JSON.stringify(item))).join('')
      : `${table(printed === 0 ? head : [], items.map(rowOf))}\n`;
    if (items.length > 0) await write(text);
    printed += items.length;
    more = page.more;
  }
}
