import type { Dice } from '../world';

const SCOPES = ['acme', 'acme 2', 'Ünï', '東京', '🦊', 'z', '\uff5e', 'a', 'b/c', '0', 'PROJ', 'é'];
const DAILY_SIZE = 1e4;

/** A scoped or gapless keyspace to simulate. Its IDs are all digits. */
export interface TableKeyspace {
  readonly kind: string;
  readonly spec: { readonly name: string; readonly [setting: string]: string | number | boolean };
  /** A keyspace without scopes has one that is undefined. */
  readonly scopes: readonly (string | undefined)[];
  readonly gapless: boolean;
  readonly daily: boolean;
  readonly rememberMs: number;
}

export function tableKeyspace(dice: Dice, name: string, daily: boolean): TableKeyspace {
  const gapless = dice.chance(0.65);
  const scoped = !gapless || dice.chance(0.65);
  const rememberS = dice.chance(0.4) ? dice.between(1, 12) : Number.POSITIVE_INFINITY;
  return {
    kind: [scoped && 'scoped', gapless && 'gapless', daily ? 'code' : 'sequence'].filter(Boolean).join(' '),
    spec: {
      name,
      ...(daily ? { kind: 'code', template: '{time:yyyyMMdd}{counter:4}' } : { kind: 'sequence' }),
      ...(scoped && { scoped }),
      ...(gapless && { gapless }),
      ...(dice.chance(0.5) && { spread: 2 }),
      remember: Number.isFinite(rememberS) ? `${rememberS}s` : 'forever',
    },
    scopes: scoped ? SCOPES.slice(0, dice.scale(2, SCOPES.length)) : [undefined],
    gapless,
    daily,
    rememberMs: rememberS * 1_000,
  };
}

/** An ID's day, or 0 in a sequence, and its number from 1. */
export const placeOf = ({ daily }: TableKeyspace, id: number) =>
  daily ? { day: Math.floor(id / DAILY_SIZE), number: id % DAILY_SIZE } : { day: 0, number: id };
