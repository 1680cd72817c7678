import { IdmintError, quote } from '../base/errors';
import { type ConnectionOptions, channelArguments, metadataOf, serversOf } from './connection';

const MAX_TIMEOUT_MS = 2 ** 31 - 1;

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
        `${quote(name)} is not an option here; the options are ${choices()}`,
      );
  }
}

/** Bad addresses, certificates and tokens fail here, not on some later call. */
export function checkConnectionOptions(options: ConnectionOptions, others: readonly string[]): void {
  checkOptions(options, ['servers', 'token', 'tls', ...others]);
  if (typeof options.tls === 'object') checkOptions(options.tls, ['ca', 'cert', 'key', 'serverName']);
  channelArguments(options.tls, '');
  metadataOf(options.token);
  serversOf(options);
}

export function checkTimeout(timeoutMs: number): number {
  if (typeof timeoutMs === 'number' && timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS) return timeoutMs;
  throw new IdmintError(
    'INVALID_REQUEST',
    `timeoutMs must be above 0 and at most ${MAX_TIMEOUT_MS}, not ${timeoutMs}`,
  );
}
