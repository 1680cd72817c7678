import { MIB } from '../base/limits';
import { countText, durationText, percentText, plural, rateText, runsOutText } from '../base/wording';
import type { CallerUsage__Output } from '../protocol/generated/idmint/v1/CallerUsage';
import type { GetStatusResponse__Output } from '../protocol/generated/idmint/v1/GetStatusResponse';
import type { Keyspace__Output } from '../protocol/generated/idmint/v1/Keyspace';
import type { Member__Output } from '../protocol/generated/idmint/v1/Member';
import type { NodeHealth__Output } from '../protocol/generated/idmint/v1/NodeHealth';
import { WARNING_MS, WARNING_SHARE } from './thresholds';

const LISTED_POOLS = 4;
const LISTED_WORKER_IDS = 3;
/** The text of a cell that has nothing to say. */
export const NONE = '-';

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

type Column<Row> = StatusTable['columns'][number] & {
  /** The column is left out if no row has anything in it. */
  readonly optional?: boolean;
  cell(row: Row): string | Cell;
};
type MemberRow = Member__Output & { readonly missing?: boolean };

export const kindText = ({ spec, retired }: Pick<Keyspace__Output, 'spec' | 'retired'>): string =>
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

export function runsOutOf({ spec, usage, retired }: Keyspace__Output, nowMs: number): string {
  if (retired) return NONE;
  // The reader's clock may be behind the server's.
  if (usage?.left === '0') return 'has run out';
  if (usage?.unknown) return 'unknown';
  // The far end of a time field says nothing about a counter that may be full long before.
  if (usage?.tooEarly && !(Date.parse(usage.runsOut ?? '') < nowMs + WARNING_MS)) return 'no forecast yet';
  // Each scope runs out by itself, so "never" would promise too much.
  return spec?.scoped && !usage?.runsOut ? NONE : runsOutText(usage?.runsOut, nowMs);
}

export function viewOf(status: GetStatusResponse__Output, nowMs: number): StatusView {
  const { clusterId, standalone, members, keyspaces, keyspaceCount, problems } = status;
  const unlisted = keyspaceCount - keyspaces.length;
  const ready = members.filter(({ health }) => health?.ready).length;
  // A 0.1.0 node gives only the rates of the listed keyspaces.
  const rate = status.rate || keyspaces.reduce((sum, { usage }) => sum + (usage?.rate ?? 0), 0);
  const everyone: MemberRow[] = [
    ...members,
    ...status.missingMembers.map((member) => ({
      ...member,
      weight: 0,
      share: 0,
      health: null,
      missing: true,
    })),
  ];
  const autonomy = Math.min(...members.flatMap(({ health }) => health?.autonomySeconds ?? []));
  return {
    title: `${standalone ? 'standalone server' : 'cluster'} ${clusterId}`,
    verdict: problems.length === 0 ? 'all is well' : `${plural(problems.length, 'thing')} to attend to`,
    problems,
    figures: [
      ['Members ready', `${ready} of ${everyone.length}`],
      ['Keyspaces', keyspaceCount.toLocaleString('en')],
      ['Rate', rateText(rate)],
      ...(standalone ? [] : [['Lasts without ZooKeeper', autonomyText(autonomy)] as const]),
    ],
    members: tableOf(standalone ? MEMBER_COLUMNS : [...MEMBER_COLUMNS, ...CLUSTER_COLUMNS], everyone),
    keyspaces: {
      ...tableOf(keyspaceColumns(nowMs), keyspaces),
      note:
        unlisted > 0
          ? `and ${unlisted.toLocaleString('en')} more; see them with: idmint keyspace list`
          : undefined,
    },
    callers: tableOf(CALLER_COLUMNS, status.callers),
  };
}

function tableOf<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): StatusTable {
  const asCell = (cell: string | Cell): Cell => (typeof cell === 'string' ? { text: cell } : cell);
  const shown = columns.filter(({ optional, cell }) => !optional || rows.some((row) => cell(row) !== NONE));
  return { columns: shown, rows: rows.map((row) => shown.map(({ cell }) => asCell(cell(row)))) };
}

const ifAnswered =
  (cell: (health: NodeHealth__Output) => string | Cell) =>
  ({ health }: Member__Output): string | Cell =>
    health ? cell(health) : NONE;

const MEMBER_COLUMNS: readonly Column<MemberRow>[] = [
  { title: 'Member', cell: ({ name }) => name },
  { title: 'Address', cell: ({ address }) => address },
  { title: 'State', cell: stateOf },
  { title: 'Worker IDs by layout', cell: ifAnswered(workerIdsOf) },
  { title: 'Share', numeric: true, cell: ({ share }) => (share > 0 ? `${(share * 100).toFixed(1)}%` : NONE) },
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
  { title: 'IDs', numeric: true, cell: ({ issued }) => countText(issued) },
];

const keyspaceColumns = (nowMs: number): Column<Keyspace__Output>[] => [
  { title: 'Keyspace', cell: ({ spec }) => spec?.name ?? '' },
  { title: 'Kind', cell: kindText },
  { title: 'Owners', cell: ownersText },
  {
    title: 'Rate',
    numeric: true,
    cell: ({ usage }) => (usage?.stopped ? { text: 'stopped', alarming: true } : rateText(usage?.rate ?? 0)),
  },
  { title: 'Scopes', numeric: true, optional: true, cell: scopesOf },
  { title: 'Ledger', numeric: true, optional: true, cell: ledgerOf },
  { title: 'Used', numeric: true, optional: true, cell: usedOf },
  {
    title: 'Left',
    numeric: true,
    cell: ({ usage }) => (usage?.left === undefined ? NONE : countText(usage.left)),
  },
  {
    title: 'Runs out',
    numeric: true,
    cell: (keyspace) => ({
      text: runsOutOf(keyspace, nowMs),
      alarming: Date.parse(keyspace.usage?.runsOut ?? '') < nowMs + WARNING_MS,
    }),
  },
];

function usedOf({ usage }: Keyspace__Output): string | Cell {
  if (usage?.used === undefined) return NONE;
  return { text: percentText(usage.used), alarming: usage.runningOut && usage.used >= WARNING_SHARE };
}

function scopesOf({ spec, usage }: Keyspace__Output): string | Cell {
  if (usage?.scopes === undefined || !spec?.maxScopes) return NONE;
  const text = `${countText(usage.scopes)} of ${countText(spec.maxScopes)}`;
  return { text, alarming: usage.scopes / spec.maxScopes >= WARNING_SHARE };
}

function ledgerOf({ spec, usage }: Keyspace__Output): string | Cell {
  if (usage?.receiptBytes === undefined || !spec?.receiptRoom) return NONE;
  const used = Number(usage.receiptBytes) / MIB / spec.receiptRoom;
  return {
    text: `${percentText(used)} of ${countText(spec.receiptRoom)} MiB`,
    alarming: used >= WARNING_SHARE,
  };
}

function stateOf({ health, missing }: MemberRow): Cell {
  if (!health) return { text: missing ? 'missing' : 'no answer', alarming: true };
  const trouble =
    (health.frozen && 'frozen') ||
    (!health.storeConnected && 'no ZooKeeper') ||
    (!health.ready && 'not ready');
  return trouble ? { text: trouble, alarming: true } : { text: 'ready' };
}

/** One entry for each layout, in the same order on every member. */
function workerIdsOf({ pools, storeConnected }: NodeHealth__Output): Cell {
  // The fallback counter needs the store.
  const without = storeConnected ? 'fallback' : 'none';
  const entries = pools
    .toSorted((a, b) => (a.pool < b.pool ? -1 : 1))
    .map(({ workerIds }) => abridged(workerIds, LISTED_WORKER_IDS, ',') || without);
  return { text: abridged(entries, LISTED_POOLS, ' / ') || NONE, alarming: entries.includes(without) };
}

function abridged(items: readonly unknown[], most: number, separator: string): string {
  return items.slice(0, most).join(separator) + (items.length > most ? ` (+${items.length - most})` : '');
}

function autonomyText(seconds = Number.POSITIVE_INFINITY): string {
  return Number.isFinite(seconds) ? durationText(seconds) : NONE;
}
