export type { Range } from '../base/batch';
export { type ErrorCode, type ErrorReason, IdmintError } from '../base/errors';
export type { DecodedId } from '../formats/decoded';
export {
  type AdminOptions,
  type AdvanceOptions,
  IdmintAdmin,
  type Keyspace,
  type KeyspaceSettings,
  type LedgerFilter,
} from './admin';
export type { BufferOptions, IdBuffer } from './buffer';
export {
  type CallOptions,
  type ClientOptions,
  type CurrentOptions,
  IdmintClient,
  type NextOptions,
  type TextOptions,
} from './client';
export type { TlsOptions } from './connection';
