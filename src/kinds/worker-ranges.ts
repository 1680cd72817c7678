import { invalidDefinition, quote } from '../base/errors';
import type { Definition } from '../formats/definition';
import type { TickFormat } from '../formats/tick-format';
import { snowflakeFormatOf } from './snowflake';
import { isKind } from './table';

/**
 * Refuses a new range of worker IDs that clashes with another in the same layout. Keyspaces of one layout share their
 * worker IDs. If nodes could hold one keyspace's last worker ID for another keyspace, the first would have no fallback
 * counter, and would stall when it needs one.
 */
export function checkWorkerRanges(existing: readonly Definition[], added: readonly Definition[]): void {
  if (!added.some((definition) => isKind(definition, 'snowflake'))) return;
  const isNew = new Set(added);
  // Many keyspaces have the same settings, so each combination is checked only once.
  const shapes = new Set<string>();
  const pools = new Map<string, { name: string; workers?: string; format: TickFormat }[]>();
  for (const definition of [...existing, ...added]) {
    if (definition.retired || !isKind(definition, 'snowflake')) continue;
    const { name, layout, tick, epoch, datacenter, workers } = definition.settings;
    const shape = [layout, tick, epoch, datacenter, workers].join(' ');
    if (shapes.has(shape)) continue;
    shapes.add(shape);
    const format = snowflakeFormatOf(definition);
    const pool = pools.get(format.key) ?? [];
    const rival = isNew.has(definition) && pool.find((other) => clash(format, other.format));
    if (rival) {
      throw invalidDefinition(
        `the workers of keyspace ${quote(name)} (${workers}) overlap those of ${quote(rival.name)} (${rival.workers}), which has the same layout; use a separate range or the same last worker ID, or retire that keyspace`,
      );
    }
    pool.push({ name, workers, format });
    pools.set(format.key, pool);
  }
}

function clash(a: TickFormat, b: TickFormat): boolean {
  const overlap = a.firstWorker <= b.fallbackWorker && b.firstWorker <= a.fallbackWorker;
  return overlap && a.fallbackWorker !== b.fallbackWorker;
}
