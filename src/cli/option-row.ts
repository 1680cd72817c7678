import type { Parser } from './parsers';

/** One row yields a flag, its `IDMINT_` variable and its help. */
export interface OptionRow {
  readonly flag: string;
  readonly help: string;
  readonly fallback?: string;
  readonly parse?: Parser<unknown>;
  /** The flag may be repeated, and its variable may hold several values with white space between. */
  readonly several?: boolean;
}
