import { IdmintError, quote } from '../base/errors';

/** Refuses unknown options. JavaScript has no compiler to catch a misspelt one, and the caller may rely on it. */
export function checkOptions(options: object | undefined, known: readonly string[]): void {
  if (options === undefined || options === null) return;
  const choices = (): string => known.join(', ');
  if (typeof options !== 'object' || options instanceof AbortSignal)
    throw new IdmintError('INVALID_REQUEST', `the options must be an object with any of ${choices()}`);
  for (const name in options) {
    if (!known.includes(name))
      throw new IdmintError(
        'INVALID_REQUEST',
        `${quote(name)} is not an option here; there are ${choices()}`,
      );
  }
}
