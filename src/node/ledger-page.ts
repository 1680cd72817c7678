import { z } from 'zod';
import { type Entry, keyOfEntry } from '../allocation/scopes/entries';
import { type LedgerSearch, searchLedger } from '../allocation/scopes/ledger';
import type { Table } from '../allocation/tables/table';
import { textsOf } from '../base/batch';
import { IdmintError } from '../base/errors';
import { END_OF_TIME_MS } from '../base/limits';
import { eraOf } from '../formats/definition';
import { parseTimeSpan } from '../formats/parse-time';
import { checkIdempotencyKey } from '../formats/values';
import type { Counting, Place } from '../kinds/issuer';
import type { LedgerEntry } from '../protocol/generated/idmint/v1/LedgerEntry';
import type { ListLedgerRequest__Output } from '../protocol/generated/idmint/v1/ListLedgerRequest';
import type { ListLedgerResponse } from '../protocol/generated/idmint/v1/ListLedgerResponse';
import { checkScopeFits } from './call-checks';
import type { OpenKeyspace } from './open-keyspace';

/** A page ends after this many entries even if few of them match, so that a call takes a bounded time. */
const MAX_EXAMINED = 100_000;

/** The row of the next entry, and how many of its IDs were listed already. */
const token = z.tuple([z.string(), z.int().nonnegative()]);

export interface Ledger {
  readonly keyspace: OpenKeyspace;
  readonly table: Table;
}

/** A receipt gets a line for each of its IDs, and a jump gets one line. */
export async function ledgerPage(
  ledger: Ledger,
  request: ListLedgerRequest__Output,
  most: number,
): Promise<ListLedgerResponse> {
  const { search, matches } = parseSearch(ledger, request);
  const { place } = search;
  const [startKey, listed] = parseToken(request.pageToken);
  const entries: LedgerEntry[] = [];
  const endAt = (entry: Entry, done: number): ListLedgerResponse => ({
    entries,
    nextPageToken: Buffer.from(JSON.stringify([keyOfEntry(entry), done])).toString('base64url'),
  });
  let examined = 0;
  for await (const page of searchLedger(ledger.table, { ...search, startKey })) {
    for (const entry of page) {
      const done = examined++ === 0 && keyOfEntry(entry) === startKey ? listed : 0;
      if (examined > MAX_EXAMINED) return endAt(entry, 0);
      if (!matches(entry)) continue;
      if (entries.length === most) return endAt(entry, done);
      if (entry.jump) {
        entries.push(await jumpLine(ledger, entry));
        continue;
      }
      const wanted = place ? 1 : Math.max(0, Number(entry.count) - done);
      const count = Math.min(wanted, most - entries.length);
      const ids =
        count > 0 ? await idsOf(ledger, entry, place?.index ?? entry.from + BigInt(done), count) : [];
      // Two codes can have the same count and different days, so the day must match too.
      const isAsked = (id: string): boolean =>
        place?.day === undefined || locate(ledger.keyspace, id).day === place.day;
      for (const id of ids.filter(isAsked))
        entries.push({ id, ...commonFields(entry), idempotencyKey: entry.key });
      if (count < wanted) return endAt(entry, done + count);
    }
  }
  return { entries };
}

function parseSearch(
  { keyspace }: Ledger,
  request: ListLedgerRequest__Output,
): { search: LedgerSearch & { place?: Place }; matches(entry: Entry): boolean } {
  const { name, id, idempotencyKey: key } = request;
  const { zone = 'UTC' } = keyspace.definition.settings;
  if (request.scope !== undefined) checkScopeFits(keyspace.rules, name, request.scope);
  if (key !== undefined) checkIdempotencyKey(key);
  const place = id === undefined ? undefined : locate(keyspace, id);
  const fromMs = request.from === undefined ? 0 : parseTimeSpan(request.from, zone).firstMs;
  const toMs = request.to === undefined ? END_OF_TIME_MS : parseTimeSpan(request.to, zone).lastMs;
  if (fromMs > toMs)
    throw new IdmintError('INVALID_REQUEST', 'the time "from" is later than the time "to"; swap them');
  const holds = ({ scope, period, from, count }: Entry, wanted: Place): boolean =>
    (wanted.scope ?? scope) === scope &&
    (wanted.period ?? period) === period &&
    wanted.index >= from &&
    wanted.index < from + count;
  return {
    search: { scope: keyspace.rules.scoped ? (request.scope ?? place?.scope) : '', key, place },
    // Later entries belong to the keyspace that continues this one.
    matches: (entry) =>
      entry.era <= eraOf(keyspace.definition) &&
      entry.timeMs >= fromMs &&
      entry.timeMs <= toMs &&
      (!place || holds(entry, place)),
  };
}

function parseToken(text: string): z.infer<typeof token> {
  try {
    return text === '' ? ['', 0] : token.parse(JSON.parse(Buffer.from(text, 'base64url').toString()));
  } catch {
    throw new IdmintError(
      'INVALID_REQUEST',
      'the page token is not one that the ledger gave; start again without a page token',
    );
  }
}

/** The ID may be in the form of a keyspace that this one continues. */
function locate(keyspace: OpenKeyspace, id: string, era = eraOf(keyspace.definition)): Place {
  try {
    return (keyspace.issuerOf(era).counting as Counting).locate(id);
  } catch (error) {
    if (era === 0) throw error;
    return locate(keyspace, id, era - 1);
  }
}

async function idsOf(
  { keyspace }: Ledger,
  entry: Entry,
  from: bigint,
  count: number,
): Promise<readonly string[]> {
  return textsOf(await keyspace.printNumbered({ ...entry, from }, count, entry.scope));
}

async function jumpLine(ledger: Ledger, entry: Entry): Promise<LedgerEntry> {
  const { from, count, jump } = entry;
  const idAt = async (index: bigint): Promise<string | undefined> =>
    (await idsOf(ledger, entry, index, 1))[0];
  return {
    id: await idAt(from),
    ...commonFields(entry),
    jump,
    lastId: await idAt(from + count - 1n),
    skipped: `${count}`,
  };
}

function commonFields({ scope, timeMs, caller }: Entry): LedgerEntry {
  return { scope: scope || undefined, time: new Date(timeMs).toISOString(), caller };
}
