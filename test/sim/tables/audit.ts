import { positionsIn, scopeOfCountsKey } from '../../../dist/allocation/scopes/counts';
import { parseEntry } from '../../../dist/allocation/scopes/entries';
import { forEachRow } from '../../../dist/allocation/tables/rows';
import type { IdNode } from '../../../dist/node/id-node';
import type { LedgerEntry } from '../../../dist/protocol/generated/idmint/v1/LedgerEntry';
import { readTables } from '../../../dist/recovery/read-state';
import { saveTables } from '../../../dist/recovery/saved-tables';
import { placeOf, type TableKeyspace } from './keyspaces';
import type { Series } from './series';

// Each audit reads all scopes of one keyspace on any node, while calls go on. What it reads must hold all that
// callers knew when it began.

const explainsAll = ({ gapless, rememberMs }: TableKeyspace) => gapless && !Number.isFinite(rememberMs);

/** Resolves with the number of lines. */
export async function auditLedger(node: IdNode, all: readonly Series[], pageSize: number) {
  const { name } = all[0].keyspace.spec;
  const checks = all.map(beginLedgerCheck);
  const lines: LedgerEntry[] = [];
  let pageToken = '';
  do {
    const page = await node.scopeAdmin.ledger({ name, pageSize, pageToken });
    lines.push(...page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken);
  for (const [i, { scope }] of all.entries()) checks[i](lines.filter((line) => line.scope === scope));
  return lines.length;
}

function beginLedgerCheck(series: Series) {
  const { keyspace, highest } = series;
  const answered = [...series.holders].filter(([, { key }]) => key !== undefined);
  return (lines: readonly LedgerEntry[]) => {
    const fail = (detail: string) => series.fail('ledger', detail);
    const reached = new Map<number, number>();
    const keys = new Map<number, string>();
    const counts = new Map<string, number>();
    for (const { id, lastId = id, jump, idempotencyKey: key } of lines) {
      const { day, number } = placeOf(keyspace, Number(id));
      const last = placeOf(keyspace, Number(lastId)).number;
      const next = (reached.get(day) ?? 0) + 1;
      if (number < next) fail(`lists ${id} twice`);
      if (number > next && explainsAll(keyspace)) fail(`does not explain the ID before ${id}`);
      reached.set(day, last);
      if (jump) {
        if (!series.mayForget(0) && (jump !== 'advance' || !series.pasts.has(last)))
          fail(`has a jump to ${lastId} that nobody asked for`);
        continue;
      }
      keys.set(Number(id), key);
      counts.set(key, (counts.get(key) ?? 0) + 1);
      const request = series.requests.get(key);
      if (!request || (series.holders.get(Number(id)) ?? request) !== request)
        fail(`gives ${id} to the wrong key, ${key}`);
      else if (counts.get(key) > request.count && !series.mayForget(request.askedMs))
        series.fail('key', `has used up numbers for ${key} twice`);
    }
    for (const [id, { key, askedMs }] of answered)
      if (keys.get(id) !== key && !series.mayForget(askedMs)) fail(`has lost the receipt of ${id}`);
    // A scope that a restore did not know gets the entry for its margin only with its next number.
    for (const [day, number] of explainsAll(keyspace) && !series.mayForget(0) ? highest : [])
      if (number > (reached.get(day) ?? 0)) fail(`ends before ${number}`);
  };
}

export async function auditBackup(node: IdNode, all: readonly Series[]) {
  const { keyspace } = all[0];
  const checks = all.map(beginBackupCheck);
  let rows = '';
  for await (const { text, warnings } of saveTables(
    readTables({ ...node, ...node.tables }, [keyspace.spec.name]),
  )) {
    if (warnings) return all[0].fail('backup', `is damaged: ${warnings}`);
    rows += JSON.parse(text).rows ?? '';
  }
  for (const check of checks) check(rows);
}

function beginBackupCheck(series: Series) {
  const { keyspace, highest, scope = '' } = series;
  return (rows: string) => {
    const fail = (detail: string) => series.fail('backup', detail);
    let counts = new Map<number, bigint>();
    const explained = new Map<number, bigint>();
    forEachRow(rows, (key, value) => {
      const entry = parseEntry(key, value);
      if (!entry && scopeOfCountsKey(key) === scope)
        counts = new Map(positionsIn(value).map(({ period, used }) => [period, used]));
      if (entry?.scope !== scope || !explainsAll(keyspace)) return;
      if (entry.from !== (explained.get(entry.period) ?? 0n))
        fail(`has a hole below the index ${entry.from}`);
      explained.set(entry.period, entry.from + entry.count);
    });
    if (!keyspace.daily && (counts.get(0) ?? 0n) < (highest.get(0) ?? 0))
      fail(`has the count ${counts.get(0)}, not ${highest.get(0)}`);
    for (const [period, count] of explainsAll(keyspace) ? counts : [])
      if (count > (explained.get(period) ?? 0n)) fail(`has no entry for the count ${count}`);
  };
}
