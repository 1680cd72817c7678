import { invalidDefinition, quote } from '../base/errors';

const MINUTE_MS = 60_000;
/** Leaves out abbreviations, which are ambiguous, and Etc/GMT+5, which is five hours west of UTC. */
const NEW_ZONE =
  /^((Etc\/)?UTC|(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific)\/.+)$/i;
/** On a newer Node.js, idmint 0.1.0 stored zones such as +05:30. The `Intl` of Node.js 20 does not know them. */
const OFFSET = /^([-+\u2212])(\d\d):?(\d\d)?/;

/** A formatter holds tens of kilobytes, and thousands of keyspaces may share a zone. */
const formats = new Map<string, Intl.DateTimeFormat>();

/** Returns nothing if this Node.js does not know the zone. */
function formatOf(zone: string): Intl.DateTimeFormat | undefined {
  const key = zone.toLowerCase();
  try {
    if (!formats.has(key))
      formats.set(key, new Intl.DateTimeFormat('en', { timeZone: zone, timeZoneName: 'longOffset' }));
  } catch {
    return undefined;
  }
  return formats.get(key);
}

/** The zone of a new keyspace, as it is stored. */
export function checkNewZone(zone: string): string {
  const known = NEW_ZONE.test(zone) && formatOf(zone)?.resolvedOptions().timeZone;
  if (!known) {
    throw invalidDefinition(
      `the zone must be UTC or an IANA name of the form Area/City, such as Europe/London, not ${quote(zone)}`,
    );
  }
  // Only the letter case is taken over: which of a zone's aliases Intl prefers differs between Node versions.
  return sameZone(known, zone) ? known : zone;
}

export function sameZone(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

export function utcOffsetMs(zone: string, unixMs: number): number {
  const offset = OFFSET.test(zone) ? zone : formatOf(zone)?.format(unixMs).replace(/.*GMT/, '');
  if (offset === undefined) {
    throw invalidDefinition(
      `this Node.js does not know the keyspace's time zone ${quote(zone)}; upgrade Node.js`,
    );
  }
  const [, sign = '+', hours = 0, minutes = 0] = OFFSET.exec(offset) ?? [];
  return (sign === '+' ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS;
}

/** ISO 8601 as a wall clock with this offset shows the moment, such as 2027-01-02T00:00:00.000+01:00. */
export function localIsoTime(unixMs: number, offsetMs: number): string {
  const wallClock = new Date(unixMs + offsetMs).toISOString();
  if (offsetMs === 0) return wallClock;
  return wallClock.replace(
    'Z',
    (offsetMs < 0 ? '-' : '+') + new Date(Math.abs(offsetMs)).toISOString().slice(11, 16),
  );
}
