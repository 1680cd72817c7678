import { IdmintError, quote } from '../core/errors';

const PATH = /^(?:\/(?!\.\.?(?:\/|$))[^/]+)+$/;

export function checkedPath(path: string): string {
  if (path === '/' || PATH.test(path)) return path;
  throw invalidPath(path);
}

export function invalidPath(path: string): IdmintError {
  return new IdmintError('INVALID_REQUEST', `${quote(path)} is not a record's path`);
}
