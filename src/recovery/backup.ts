import { z } from 'zod';
import { IdmintError, quote } from '../base/errors';
import { basesShape } from '../formats/bases';
import { type Definition, definitionShape, eraOf, needsUpgrade, tableNameOf } from '../formats/definition';
import { hasTable } from '../formats/table-settings';
import { checkKeyspaceName } from '../formats/values';
import { DEFINITION_RULES, faultIn } from '../kinds/definitions';
import { PATHS } from '../store/paths';
import { decimal, decode, encode, withFormat2 } from '../store/records';
import type { SavedTables } from './saved-tables';

const savedMark = z.object({
  value: decimal,
  floor: decimal.optional(),
  firstOpenPeriod: z.number().optional(),
  bases: basesShape.optional(),
  /** The keyspace's external counter could not be read, and may have been far ahead of the value. */
  lagging: z.boolean().optional(),
});
export type SavedMark = z.infer<typeof savedMark>;

/** This replaces the record itself, so that an older release refuses the file and cannot overlook what is missing. */
const unreadable = z.object({ unreadable: z.literal(true) });
export const UNREADABLE = { unreadable: true } as const;

const backupShape = z.object({
  clusterId: z.string().regex(/^\w+$/),
  takenAt: z.iso.datetime(),
  /** Whether a cluster that is made from it may use format 2 at once. */
  upgraded: z.boolean().optional(),
  /** What could not be read, a sentence each. */
  warnings: z.array(z.string()).optional(),
  keyspaces: z.array(z.union([unreadable.extend({ name: z.string() }), definitionShape])),
  /** By path. */
  marks: z.record(
    z.string().regex(/^\/(counters\/\w[\w.:-]*(\/\d+)?|pools\/\w[\w.%+-]*\/\d+)$/),
    z.union([unreadable, savedMark]),
  ),
});
/** A backup's first line. The rows of any tables follow it. */
export type Backup = z.infer<typeof backupShape> & { readonly tables?: SavedTables };
const backupFile = withFormat2(backupShape, hasFormat2);

/** Whether it holds anything that idmint 0.1.0 would misread. */
export function hasFormat2({ keyspaces, marks }: z.infer<typeof backupShape>): boolean {
  return (
    keyspaces.some((entry) => 'settings' in entry && needsUpgrade(entry.settings)) ||
    Object.values(marks).some((mark) => 'value' in mark && (mark.firstOpenPeriod ?? mark.bases) !== undefined)
  );
}

/** By the name of each table: the latest of the keyspaces that have had it. */
export function tablesOf(keyspaces: Backup['keyspaces']): Map<string, Definition> {
  const heirs = keyspaces.flatMap((entry) => ('settings' in entry && hasTable(entry.settings) ? entry : []));
  return new Map(heirs.sort((a, b) => eraOf(a) - eraOf(b)).map((each) => [tableNameOf(each), each]));
}

export function parseBackup(text: string): Backup {
  const backup = decode(backupFile, 'the backup', text);
  const names = new Set<string>();
  for (const entry of backup.keyspaces) {
    const name = nameOf(entry);
    checkKeyspaceName(name);
    const fault = names.has(name) ? 'it is listed twice' : faultInEntry(entry, backup.marks);
    if (fault)
      throw new IdmintError('DAMAGED_STATE', `the backup is damaged at keyspace ${quote(name)}: ${fault}`);
    names.add(name);
  }
  return backup;
}

export function nameOf(entry: Backup['keyspaces'][number]): string {
  return 'unreadable' in entry ? entry.name : entry.settings.name;
}

function faultInEntry(entry: Backup['keyspaces'][number], marks: Backup['marks']): string | undefined {
  if ('unreadable' in entry) return undefined;
  const lacksCounter = DEFINITION_RULES.hasCounter(entry) && !marks[PATHS.counter(entry.settings.name)];
  return lacksCounter ? 'its counter is missing' : faultIn(entry);
}

export function formatBackup(backup: z.infer<typeof backupShape>): string {
  return `${encode(backupFile, 'the backup', backup)}\n`;
}
