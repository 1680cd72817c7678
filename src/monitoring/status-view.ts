import { durationText, plural, rateText, runsOutText } from '../base/wording';
import type { CallerUsage__Output } from '../protocol/generated/idmint/v1/CallerUsage';
import type { GetStatusResponse__Output } from '../protocol/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../protocol/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../protocol/generated/idmint/v1/Member';
import type { NodeHealth__Output } from '../protocol/generated/idmint/v1/NodeHealth';

/** A keyspace that runs out sooner needs attention. */
export const WARNING_MS = 90 * 86_400_000;
const LISTED_POOLS = 4;
const LISTED_WORKER_IDS = 3;
const NONE = '-';

export interface Cell {
  readonly text: string;
  readonly alarming?: boolean;
}

export interface StatusTable {
  readonly columns: readonly { readonly title: string; readonly numeric?: boolean }[];
  readonly rows: readonly (readonly Cell[])[];
  readonly note?: string;
}

/** A status in words. The page and `idmint status` only lay it out. */
export interface StatusView {
  readonly title: string;
  readonly verdict: string;
  readonly problems: readonly string[];
  readonly figures: readonly (readonly [label: string, value: string])[];
  readonly members: StatusTable;
  readonly keyspaces: StatusTable;
  readonly callers: StatusTable;
}

type Column<Row> = StatusTable['columns'][number] & { cell(row: Row): string | Cell };

export const kindText = ({ spec, retired }: Keyspace__Output): string =>
  [
    spec?.kind,
    spec?.scoped && 'scoped',
    spec?.gapless && 'gapless',
    spec?.strict && !spec.scoped && !spec.gapless && 'strict',
    spec?.scramble && 'scrambled',
    retired && 'retired',
  ]
    .filter(Boolean)
    .join(', ');

export const ownersText = ({ owners }: Keyspace__Output): string => owners.join(', ') || 'all';

export function runsOutOf({ usage, retired }: Keyspace__Output, nowMs: number): string {
  if (retired) return NONE;
  // The reader's clock may be behind the server's.
  if (usage?.left === '0') return 'has run out';
  return usage?.unknown ? 'unknown' : runsOutText(usage?.runsOut, nowMs);
}

export function viewOf(status: GetStatusResponse__Output, nowMs: number): StatusView {
  const { clusterId, standalone, members, keyspaces, keyspaceCount, problems } = status;
  const unlisted = keyspaceCount - keyspaces.length;
  const ready = members.filter(({ health }) => health?.ready).length;
  const rate = keyspaces.reduce((sum, { usage }) => sum + (usage?.rate ?? 0), 0);
  const autonomy = Math.min(...members.flatMap(({ health }) => health?.autonomySeconds ?? []));
  return {
    title: `${standalone ? 'standalone server' : 'cluster'} ${clusterId}`,
    verdict: problems.length === 0 ? 'all is well' : `${plural(problems.length, 'thing')} to attend to`,
    problems,
    figures: [
      ['Members ready', `${ready} of ${members.length}`],
      ['Keyspaces', keyspaceCount.toLocaleString('en')],
      [unlisted > 0 ? `Rate of the ${keyspaces.length} busiest` : 'Rate', rateText(rate)],
      ...(standalone ? [] : [['Lasts without ZooKeeper', autonomyText(autonomy)] as const]),
    ],
    members: tableOf(standalone ? MEMBER_COLUMNS : [...MEMBER_COLUMNS, ...CLUSTER_COLUMNS], members),
    keyspaces: {
      ...tableOf(keyspaceColumns(nowMs), keyspaces),
      note: unlisted > 0 ? `and ${unlisted.toLocaleString('en')} more, which are less busy` : undefined,
    },
    callers: tableOf(CALLER_COLUMNS, status.callers),
  };
}

function tableOf<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): StatusTable {
  const asCell = (cell: string | Cell): Cell => (typeof cell === 'string' ? { text: cell } : cell);
  return { columns, rows: rows.map((row) => columns.map(({ cell }) => asCell(cell(row)))) };
}

const ifAnswered =
  (cell: (health: NodeHealth__Output) => string | Cell) =>
  ({ health }: Member__Output): string | Cell =>
    health ? cell(health) : NONE;

const MEMBER_COLUMNS: readonly Column<Member__Output>[] = [
  { title: 'Member', cell: ({ name }) => name },
  { title: 'Address', cell: ({ address }) => address },
  { title: 'State', cell: stateOf },
  { title: 'Worker IDs by layout', cell: ifAnswered(workerIdsOf) },
  { title: 'Share', numeric: true, cell: ({ share }) => `${(share * 100).toFixed(1)}%` },
];

const CLUSTER_COLUMNS: readonly Column<Member__Output>[] = [
  {
    title: 'Clock skew',
    numeric: true,
    cell: ifAnswered((health) => `${health.clockSkewSeconds.toFixed(3)} s`),
  },
  {
    title: 'Without ZooKeeper',
    numeric: true,
    cell: ifAnswered((health) => autonomyText(health.autonomySeconds)),
  },
];

const CALLER_COLUMNS: readonly Column<CallerUsage__Output>[] = [
  { title: 'Caller', cell: ({ name }) => name },
  { title: 'Rate', numeric: true, cell: ({ rate }) => rateText(rate) },
  { title: 'IDs', numeric: true, cell: ({ issued }) => leftText(issued) },
];

const keyspaceColumns = (nowMs: number): Column<Keyspace__Output>[] => [
  { title: 'Keyspace', cell: ({ spec }) => spec?.name ?? '' },
  { title: 'Kind', cell: kindText },
  { title: 'Owners', cell: ownersText },
  { title: 'Rate', numeric: true, cell: ({ usage }) => rateText(usage?.rate ?? 0) },
  { title: 'Left', numeric: true, cell: ({ usage }) => leftText(usage?.left) },
  {
    title: 'Runs out',
    numeric: true,
    cell: (keyspace) => ({
      text: runsOutOf(keyspace, nowMs),
      alarming: Date.parse(keyspace.usage?.runsOut ?? '') < nowMs + WARNING_MS,
    }),
  },
];

function stateOf({ health }: Member__Output): Cell {
  const trouble = health
    ? (health.frozen && 'frozen') || (!health.ready && 'not ready') || (!health.storeConnected && 'no store')
    : 'no answer';
  return trouble ? { text: trouble, alarming: true } : { text: 'ready' };
}

/** One entry for each layout, in the same order on every member. */
function workerIdsOf({ pools }: NodeHealth__Output): Cell {
  const entries = pools
    .toSorted((a, b) => (a.pool < b.pool ? -1 : 1))
    .map(({ workerIds }) => abridged(workerIds, LISTED_WORKER_IDS, ',') || 'fallback');
  return { text: abridged(entries, LISTED_POOLS, ' / ') || NONE, alarming: entries.includes('fallback') };
}

function abridged(items: readonly unknown[], most: number, separator: string): string {
  return items.slice(0, most).join(separator) + (items.length > most ? ` (+${items.length - most})` : '');
}

function autonomyText(seconds = Number.POSITIVE_INFINITY): string {
  return Number.isFinite(seconds) ? durationText(seconds) : NONE;
}

function leftText(left: string | undefined): string {
  if (left === undefined) return NONE;
  const count = Number(left);
  return count < 1e12 ? count.toLocaleString('en') : count.toExponential(1).replace('+', '');
}
