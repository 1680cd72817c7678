import { randomInt } from 'node:crypto';
import { fromString, fromUUIDBytes, getType, toUUID } from 'typeid-js';
import { decodeTime, monotonicFactory } from 'ulid';
import { v4, v7, validate, version as versionOf } from 'uuid';
import { IdmintError, invalidDefinition, quote } from '../base/errors';
import type { DecodedId } from './decoded';
import type { Settings } from './definition';
import { NumberText } from './number-text';

export type UuidSettings = Settings<'uuid', 'version'>;

/** Makes and reads one keyspace's 128-bit IDs. */
export interface UuidText {
  /** IDs with a time rise within the process, as long as `nowMs` does. */
  make(nowMs: number): string;
  decode(id: string): DecodedId;
}

/** The time and the counter of this process's last UUID of version 7, and the maker of its ULIDs. */
const last = { msecs: 0, seq: 0 };
let nextUlid = monotonicFactory();
let latestMs = 0;

/** Call this before making IDs. They keep rising through a small step back of the clock, and follow a larger one. */
export function followClock(nowMs: number, toleranceMs: number): void {
  if (nowMs < latestMs - toleranceMs) {
    latestMs = last.msecs = 0;
    nextUlid = monotonicFactory();
  }
  latestMs = Math.max(latestMs, nowMs);
}

function nextV7Fields(nowMs: number): typeof last {
  if (nowMs > last.msecs) {
    last.msecs = nowMs;
    // Half of the counter's values are left for counting, which is more than 10 s can use.
    last.seq = randomInt(2 ** 31);
  } else {
    last.seq++;
  }
  return last;
}

const bytes = Buffer.alloc(16);
const nextBytes = (version: 4 | 7, nowMs: number): Buffer =>
  version === 7 ? v7(nextV7Fields(nowMs), bytes) : v4(undefined, bytes);

export function uuidTextOf(settings: UuidSettings): UuidText {
  const { version, format, alphabet, prefix = '' } = settings;
  if (format && (version !== 7 || alphabet !== undefined))
    throw invalidDefinition(
      `the format ${format} has a time and an alphabet of its own, so it cannot be combined with --version 4 or --alphabet`,
    );
  if (format === 'typeid') return typeIds(prefix);
  if (alphabet !== undefined) return inAlphabet(new NumberText(settings, 2n ** 128n - 1n), version);
  const afterPrefix = (id: string): string => (id.startsWith(prefix) ? id.slice(prefix.length) : '');
  if (format === 'ulid')
    return { make: (nowMs) => prefix + nextUlid(nowMs), decode: (id) => decodeUlid(id, afterPrefix(id)) };
  return {
    make: (nowMs) => prefix + (version === 7 ? v7(nextV7Fields(nowMs)) : v4()),
    decode: (id) => decodeUuid(id, afterPrefix(id), version),
  };
}

function typeIds(prefix: string): UuidText {
  if (!/^([a-z]([a-z_]*[a-z])?)?$/.test(prefix)) {
    throw invalidDefinition(
      'the prefix of a TypeID has only the letters a to z, and "_" between them; the "_" after it is added for you',
    );
  }
  const uuidIn = (id: string): string => {
    try {
      const typeId = fromString(id);
      return getType(typeId) === prefix ? toUUID(typeId) : '';
    } catch {
      return '';
    }
  };
  return {
    make: (nowMs) => fromUUIDBytes(prefix, nextBytes(7, nowMs)),
    decode: (id) => decodeUuid(id, uuidIn(id), 7),
  };
}

function inAlphabet(text: NumberText, version: 4 | 7): UuidText {
  return {
    make(nowMs) {
      const made = nextBytes(version, nowMs);
      return text.write((made.readBigUInt64BE(0) << 64n) | made.readBigUInt64BE(8));
    },
    decode(id) {
      const hex = text.read(id).toString(16).padStart(32, '0');
      return decodeUuid(id, hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'), version);
    },
  };
}

/** @param id as the caller gave it */
function decodeUuid(id: string, uuid: string, version: 4 | 7): DecodedId {
  if (!validate(uuid) || versionOf(uuid) !== version)
    throw new IdmintError(
      'INVALID_ID',
      `${quote(id)} is not a UUID of version ${version}, in the form of this keyspace`,
    );
  if (version === 4) return { kind: 'uuid', version };
  return {
    kind: 'uuid',
    version,
    time: new Date(Number.parseInt(uuid.slice(0, 8) + uuid.slice(9, 13), 16)).toISOString(),
  };
}

function decodeUlid(id: string, ulid: string): DecodedId {
  // A higher first character would need more than 128 bits.
  if (!/^[0-7][\dA-HJKMNP-TV-Z]{25}$/i.test(ulid))
    throw new IdmintError('INVALID_ID', `${quote(id)} is not a ULID of this keyspace`);
  return { kind: 'uuid', time: new Date(decodeTime(ulid)).toISOString() };
}
