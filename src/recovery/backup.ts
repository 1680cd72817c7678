import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { HighestCounts } from '../allocation/scopes/counts';
import type { Summary } from '../allocation/tables/table-records';
import { IdmintError, quote } from '../base/errors';
import { jsonLine } from '../base/json-line';
import { MAX_ID } from '../base/limits';
import { basesShape } from '../formats/bases';
import {
  type Definition,
  definitionShape,
  eraOf,
  isFormat2,
  storedNameOf,
  tableNameOf,
} from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import { checkKeyspaceName } from '../formats/values';
import { DEFINITION_RULES, faultIn } from '../kinds/definitions';
import { checkWorkerRanges } from '../kinds/worker-ranges';
import type { MarkRecord } from '../marks/mark-record';
import { isCounter, PATHS } from '../store/paths';
import { decimal, decode, encode, withFormat2 } from '../store/records';

const savedMark = z.object({
  value: decimal,
  floor: decimal.optional(),
  firstOpenPeriod: z.number().optional(),
  bases: basesShape.optional(),
  day: z.number().optional(),
  /** How many indexes the keyspace's external counter has room for. */
  limit: decimal.optional(),
  /** The keyspace's external counter could not be read, and may have been far ahead of the value. */
  lagging: z.boolean().optional(),
});
export type SavedMark = z.infer<typeof savedMark> & Pick<MarkRecord, 'holders'>;

export function savedMarkOf({ value, floor, firstOpenPeriod, bases, day }: MarkRecord): SavedMark {
  return { value, floor, firstOpenPeriod, bases, day };
}

/** A restore may leave a mark a margin above the last index, and neither is above `MAX_ID`. */
const MAX_MARK = 2n * MAX_ID;

/** This replaces the record itself, so that an older release refuses the file and cannot overlook what is missing. */
const unreadable = z.object({ unreadable: z.literal(true) });
export const UNREADABLE = { unreadable: true } as const;

const backupShape = z.object({
  clusterId: z.string().regex(/^\w+$/),
  /** This and the next three are as in the cluster's record. idmint 0.1.0 left them out. */
  generation: z.number().optional(),
  formerIds: z.array(z.string()).optional(),
  notBeforeMs: z.number().optional(),
  poolsNotBeforeMs: z.record(z.string(), z.number()).optional(),
  /** The generation of the cluster's last restore, or of its start. */
  restoredIn: z.number().optional(),
  takenAt: z.iso.datetime(),
  /** The cluster was stopped for good before this backup was taken. */
  final: z.boolean().optional(),
  /** Whether a cluster that is made from it may use format 2 at once. */
  upgraded: z.boolean().optional(),
  /** What could not be read, a sentence each. */
  warnings: z.array(z.string()).optional(),
  keyspaces: z.array(z.union([unreadable.extend({ name: z.string() }), definitionShape])),
  /** By path. */
  marks: z.record(
    z.string().regex(/^\/(counters\/\w[\w.:-]*(~\d+)?(\/\d+)?|pools\/\w[\w.%+-]*\/\d+)$/),
    z.union([unreadable, savedMark]),
  ),
});

export interface TableEnd {
  /** Absent if the table could not be read to its end. */
  readonly summary?: Summary | undefined;
  readonly highest: HighestCounts;
}

/** The tables of a backup that has been checked. */
export interface SavedTables {
  readonly ends: ReadonlyMap<string, TableEnd>;
  /** Reads them again. A row may come more than once. */
  rows(): AsyncIterable<{ readonly keyspace: string; readonly rows: string }>;
}

/** A backup's first line. The rows of any tables follow it. */
export interface Backup extends z.infer<typeof backupShape> {
  marks: Record<string, SavedMark | typeof UNREADABLE>;
  readonly tables?: SavedTables;
}
export const originShape = backupShape.pick({
  clusterId: true,
  generation: true,
  formerIds: true,
});
export type Origin = z.infer<typeof originShape>;
const backupFile = withFormat2(backupShape, hasFormat2);

/** Whether it holds anything that idmint 0.1.0 would misread. */
export function hasFormat2({ keyspaces, marks }: z.infer<typeof backupShape>): boolean {
  return (
    keyspaces.some((entry) => 'settings' in entry && isFormat2(entry)) ||
    Object.values(marks).some((mark) => 'value' in mark && (mark.firstOpenPeriod ?? mark.bases) !== undefined)
  );
}

/** By the name of each table: the latest of the keyspaces that have had it. */
export function tablesOf(keyspaces: Readonly<Backup['keyspaces']>): Map<string, Definition> {
  const heirs = keyspaces.flatMap((entry) => ('settings' in entry && hasTable(entry.settings) ? entry : []));
  return new Map(heirs.sort((a, b) => eraOf(a) - eraOf(b)).map((each) => [tableNameOf(each), each]));
}

export function parseBackup(text: string): Backup {
  const backup = decode(backupFile, 'the backup', text);
  const { sha256, ...content } = JSON.parse(text) as { sha256?: unknown; format: number };
  const isUnsigned = sha256 === undefined && content.format === 1 && backup.generation === undefined;
  if (!isUnsigned && sha256 !== checksumOf(JSON.stringify(content)))
    throw new IdmintError(
      'DAMAGED_STATE',
      'the backup does not match its checksum, so it was edited or damaged',
    );
  const names = new Set<string>();
  for (const entry of backup.keyspaces) {
    const name = nameOf(entry);
    checkKeyspaceName(name);
    const fault = names.has(name) ? 'it is listed twice' : faultInEntry(entry, backup.marks);
    if (fault) throw damagedAt(`keyspace ${quote(name)}`, fault);
    names.add(name);
  }
  checkWorkerRanges(
    [],
    backup.keyspaces.filter((entry) => 'settings' in entry),
  );
  for (const [path, mark] of Object.entries(backup.marks)) {
    if ('unreadable' in mark) continue;
    if (mark.value > (isCounter(path) ? MAX_MARK : Number.MAX_SAFE_INTEGER))
      throw damagedAt(path, 'its value is too high');
    if ((mark.floor ?? 0n) > mark.value) throw damagedAt(path, 'its value is below its floor');
  }
  return backup;
}

export const damagedAt = (place: string, fault: string): IdmintError =>
  new IdmintError('DAMAGED_STATE', `the backup is damaged at ${place}: ${fault}`);

/** It is taken of the JSON without white space, so that indenting the file does not change it. */
const checksumOf = (json: string): string => createHash('sha256').update(json).digest('hex');

export function nameOf(entry: Backup['keyspaces'][number]): string {
  return 'unreadable' in entry ? entry.name : entry.settings.name;
}

function faultInEntry(entry: Backup['keyspaces'][number], marks: Backup['marks']): string | undefined {
  if ('unreadable' in entry) return undefined;
  const lacksCounter = DEFINITION_RULES.hasCounter(entry) && !marks[PATHS.counter(storedNameOf(entry))];
  return lacksCounter ? 'its counter is missing' : faultIn(entry);
}

export function formatBackup(backup: z.infer<typeof backupShape>): string {
  const json = encode(backupFile, 'the backup', backup);
  return jsonLine(`${json.slice(0, -1)},"sha256":"${checksumOf(json)}"}`);
}
