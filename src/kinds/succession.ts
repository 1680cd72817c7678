import type { Reached } from '../allocation/counters/counters';
import { invalidDefinition, quote } from '../base/errors';
import { alphabetOf } from '../formats/alphabet';
import { baseOf, basesAt, lastPeriodsOf } from '../formats/bases';
import type { Calendar } from '../formats/calendar';
import { templateOf } from '../formats/code-format';
import { type Definition, tableNameOf } from '../formats/definition';
import { given, type KeyspaceSpec } from '../formats/keyspace-spec';
import { asSequence, countUpTo } from '../formats/sequence-settings';
import { hasTable, widerLimits } from '../formats/table-settings';
import { isKind, kindOf } from './table';

/**
 * Completes a keyspace that continues a retired one, and has passed `checkSuccession`.
 * It takes over a table as it is, with its receipts. It starts its own counter above any marks.
 * @param spec as the user gave it
 * @param reached absent if the old keyspace has scopes
 */
export function succeed(
  fresh: Definition,
  spec: KeyspaceSpec,
  old: Definition,
  reached: Reached | undefined,
): Definition {
  const { scrambleKey, starts, forebears = [] } = old;
  const before = reached?.counts ?? starts;
  const counts = basesAt([0, ...lastPeriodsOf(before)], (period) =>
    recount(baseOf(before, period), old, fresh),
  );
  const { size = 0n, periods } = kindOf(fresh).counter(fresh) ?? {};
  if (!periods && baseOf(counts, 0) >= size)
    throw invalidDefinition(
      `keyspace ${quote(old.settings.name)} has counted so far that the new one would have no ID left; give the new one a higher --max or a wider {counter}`,
    );
  if (hasTable(old.settings))
    return {
      ...fresh,
      settings: {
        ...fresh.settings,
        ...widerLimits(fresh.settings, old.settings),
        ...given({ maxScopes: spec.maxScopes, remember: spec.remember, receiptRoom: spec.receiptRoom }),
      },
      starts,
      forebears: [...forebears, old.settings.name],
      ...(tableNameOf(old) !== (forebears[0] ?? old.settings.name) && { tableName: tableNameOf(old) }),
    };
  return { ...fresh, scrambleKey, starts: counts, firstOpenPeriod: reached?.firstOpenPeriod };
}

/** @param dryRun whether the old keyspace may still be in service, so that users can try settings before they retire it */
export function checkSuccession(fresh: Definition, old: Definition, dryRun: boolean): void {
  const [before, after] = [old.settings, fresh.settings];
  const [setting, read] = Object.entries(INHERITED).find(([, read]) => read(old) !== read(fresh)) ?? [];
  const why =
    obstacle(fresh, old) ??
    (read &&
      `its ${setting} is ${quote(read(fresh))}, and must be ${quote(read(old))} as in the old keyspace`) ??
    (old.retired || dryRun
      ? undefined
      : `retire the old keyspace first, with: idmint keyspace retire ${before.name}`);
  if (why)
    throw invalidDefinition(`keyspace ${quote(after.name)} cannot continue ${quote(before.name)}: ${why}`);
}

function obstacle(fresh: Definition, old: Definition): string | undefined {
  const [before, after] = [old.settings, fresh.settings];
  if (!kindOf(old).counter(old)?.size) return 'the old keyspace has no counter';
  if (after.counter !== undefined)
    return '--continues cannot be combined with --counter, because the database decides the next number';
  if (before.counter !== undefined && !old.detached)
    return "other writers may have used the old keyspace's counter in a database; share that counter with --counter instead";
  if (hasTable(before) && !hasTable(after))
    return 'the old keyspace has receipts, so the new one must be gapless too';
  const [a, b] = [asSequence(old), asSequence(fresh)];
  if (
    (hasTable(before) || before.scramble) &&
    (before.kind !== after.kind || a.start !== b.start || a.step !== b.step)
  )
    return 'the old keyspace is scoped, gapless or scrambled, so the new one must have the same kind, start and step';
  if (before.scramble && after.scramble && a.max !== b.max)
    return 'the old keyspace is scrambled, so the new one must have the same max, or the same width of its counter';
  return undefined;
}

function calendarOf(definition: Definition): Calendar | undefined {
  return isKind(definition, 'code') ? templateOf(definition).dates?.calendar : undefined;
}

/** What a successor must have in common with the old keyspace, or else it could print one of that one's IDs again. */
export const INHERITED: Record<string, (definition: Definition) => string> = {
  scramble: ({ settings }) => `${settings.scramble === true}`,
  scoped: ({ settings }) => `${settings.scoped === true}`,
  reset: (definition) => calendarOf(definition)?.reset ?? 'never',
  yearStarts: (definition) =>
    (calendarOf(definition)?.reset === 'year' && definition.settings.yearStarts) || '01-01',
  alphabet: ({ settings }) => alphabetOf(settings.alphabet).characters,
};

/** How many of the new keyspace's indexes lie at or below the last of `count` old ones. */
function recount(count: bigint, old: Definition, fresh: Definition): bigint {
  const { start, step } = asSequence(old);
  const next = BigInt(start) + count * BigInt(step);
  // If the old keyspace has issued nothing, the one that it continued may have issued any ID below its first.
  if (old.settings.continues !== undefined && count === baseOf(old.starts, 0))
    return countUpTo(asSequence(fresh), next - 1n);
  return count === 0n ? 0n : countUpTo(asSequence(fresh), next - BigInt(step));
}
