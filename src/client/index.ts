export type { Range } from '../core/batch';
export type { DecodedId } from '../core/decoded';
export { type ErrorCode, type ErrorReason, IdmintError } from '../core/errors';
export type { BufferOptions, IdBuffer } from './buffer';
export { type CallOptions, type ClientOptions, IdmintClient, type TextOptions } from './client';
export type { TlsOptions } from './connection';
