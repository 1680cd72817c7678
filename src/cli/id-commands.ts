import { type Command, Option } from 'commander';
import { IdmintError, quote } from '../base/errors';
import { DEFAULT_KEYSPACE, MAX_NEXT_COUNT } from '../base/limits';
import { min } from '../base/spans';
import { LAYOUT_NAMES, Layout, type LayoutSettings } from '../formats/layout';
import { isText, NumberText } from '../formats/number-text';
import { parseTime } from '../formats/parse-time';
import { PUBLISHED_NAMES, PublishedLayout } from '../formats/published-layout';
import { addClientOptions, connectAdmin, connectClient } from './connect';
import type { ClientFlags } from './options';
import { fields, print, write } from './output';
import { forFlag, int63, numberFrom } from './parsers';

interface CounterFlags extends ClientFlags {
  readonly scope?: string;
  readonly date?: string;
  readonly shardKey?: bigint;
}

interface NextFlags extends CounterFlags {
  readonly count: number;
  readonly idempotencyKey?: string;
}

interface DecodeFlags extends ClientFlags, Partial<LayoutSettings> {
  readonly keyspace: string;
  readonly from?: number;
  readonly to?: number;
}

export function addIdCommands(program: Command): void {
  addClientOptions(
    program
      .command('next')
      .description('print new IDs, one on each line')
      .argument('[keyspace]', 'the keyspace to draw them from', DEFAULT_KEYSPACE)
      .option('-n, --count <count>', 'how many IDs to print', numberFrom(1, Number.MAX_SAFE_INTEGER), 1)
      .option('--scope <scope>', 'the scope, such as a tenant, in a scoped keyspace')
      .option(
        '--idempotency-key <key>',
        'your own name for the thing that you number, such as an order; the same key gets the same IDs',
      )
      .option('--date <YYYY-MM-DD>', "the document's own date, for a template with a date and a {counter}")
      .option(
        '--shard-key <number>',
        "the number that decides the template's {shard} field, such as a user ID",
        int63,
      ),
  ).action(next);

  addClientOptions(
    program
      .command('current')
      .description('print the last ID that a counter has issued, without drawing a new one')
      .argument('<keyspace>', 'a sequence, or a code with a {counter}')
      .option('--scope <scope>', 'the scope, such as a tenant, in a scoped keyspace')
      .option(
        '--date <YYYY-MM-DD>',
        'read the counter of the period that includes this date (default: today)',
      )
      .option(
        '--shard-key <number>',
        "the number that decides the template's {shard} field, such as a user ID",
        int63,
      ),
  ).action(current);

  addClientOptions(
    program
      .command('decode')
      .description('take an ID apart, or give the lowest and highest Snowflake ID of a time span')
      .argument('[id]')
      .addOption(
        new Option('--keyspace <name>', 'the keyspace that issued the ID')
          .default(DEFAULT_KEYSPACE)
          .conflicts(['layout', 'epoch', 'tick']),
      )
      .option(
        '--layout <layout>',
        `decode without a server, using this layout: ${[...new Set([...LAYOUT_NAMES, ...PUBLISHED_NAMES])].join(', ')}, or up to 64 bits of any fields, such as time:48,sequence:16`,
      )
      .option('--epoch <time>', "use this epoch in place of the layout's own")
      .option('--tick <duration>', "use this unit of time in place of the layout's own, such as 10ms")
      .option(
        '--from <time>',
        'the first moment of a time span; give it in place of an ID',
        forFlag(parseTime),
      )
      .option('--to <time>', 'the last moment of the time span', forFlag(parseTime)),
  ).action(decode);
}

async function next(keyspace: string, flags: NextFlags): Promise<void> {
  const { scope, idempotencyKey, date, shardKey } = flags;
  // Further calls with the same key would print the same IDs again.
  const maySplit = idempotencyKey === undefined;
  const client = await connectClient(flags);
  let most = maySplit ? MAX_NEXT_COUNT : flags.count;
  for (let left = flags.count; left > 0; ) {
    const count = Math.min(left, most);
    const ids = await client
      .nextManyText(keyspace, count, { scope, idempotencyKey, date, shardKey })
      .catch((error: unknown) => {
        // The layout or the token's rate does not allow so many IDs in one call, so the next call asks for half.
        const tooMany = error instanceof IdmintError && error.reason === 'INVALID_COUNT';
        if (!tooMany || !maySplit || count === 1) throw error;
        most = count >> 1;
      });
    if (!ids) continue;
    const opening = left === flags.count ? '{"ids":[' : ',';
    left -= count;
    await write(
      flags.json
        ? `${opening}${JSON.stringify(ids).slice(1, -1)}${left === 0 ? ']}\n' : ''}`
        : `${ids.join('\n')}\n`,
    );
  }
}

async function current(keyspace: string, flags: CounterFlags): Promise<void> {
  const { scope, date, shardKey, json } = flags;
  const id = await (await connectClient(flags)).current(keyspace, { scope, date, shardKey });
  if (json || id !== undefined) await print(flags, { id: id ?? null }, () => id ?? '');
}

async function decode(id: string | undefined, flags: DecodeFlags): Promise<void> {
  const { keyspace, layout, epoch, tick, from, to } = flags;
  const given = layout ?? epoch ?? tick;
  const offline =
    given === undefined ? undefined : new PublishedLayout({ layout: layout ?? 'snowflake', epoch, tick });
  if (id !== undefined && from === undefined && to === undefined) {
    const decoded: object =
      offline?.decode(id.trim()) ?? (await (await connectClient(flags)).decode(keyspace, id));
    return print(flags, decoded, fields);
  }
  if (id !== undefined || from === undefined || to === undefined) {
    throw new IdmintError('INVALID_REQUEST', 'decode takes an ID, or else both --from and --to');
  }
  const bounds = offline?.bounds(from, to) ?? (await boundsOf(keyspace, flags, from, to));
  return print(flags, { lowest: `${bounds.lowest}`, highest: `${bounds.highest}` }, fields);
}

/** The bounds as the keyspace writes its IDs. */
async function boundsOf(
  name: string,
  flags: ClientFlags,
  fromMs: number,
  toMs: number,
): Promise<{ lowest: bigint | string; highest: bigint | string }> {
  const { keyspace } = await (await connectAdmin(flags)).call('GetKeyspace', { name });
  const { layout, epoch, tick, prefix, alphabet } = keyspace?.spec ?? {};
  if (!layout)
    throw new IdmintError(
      'WRONG_KIND',
      `--from and --to need a Snowflake keyspace, and ${quote(name)} is not one`,
    );
  const { maxId } = new Layout({ layout, epoch, tick });
  const bounds = new PublishedLayout({ layout, epoch, tick }).bounds(fromMs, toMs);
  const [lowest, highest] = [min(bounds.lowest, maxId), min(bounds.highest, maxId)];
  const text = isText({ prefix, alphabet }) ? new NumberText({ prefix, alphabet }, maxId) : undefined;
  return { lowest: text?.write(lowest) ?? lowest, highest: text?.write(highest) ?? highest };
}
