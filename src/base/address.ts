import { isIPv6 } from 'node:net';
import { IdmintError, quote } from './errors';

export interface Address {
  readonly host: string;
  readonly port: number;
}

const ADDRESS = /^(?:\[(?<ipv6>[^\]]+)\]|(?<name>[\w.-]+))(?::(?<port>\d{1,5}))?$/;

/** Reads `HOST:PORT` or `[IPV6]:PORT`. The port may be left out where there is a default. */
export function parseAddress(text: string, defaultPort?: number): Address {
  const { ipv6, name, port: digits } = ADDRESS.exec(text.trim())?.groups ?? {};
  const host = ipv6 !== undefined && isIPv6(ipv6) ? ipv6 : name;
  const port = digits === undefined ? defaultPort : Number(digits);
  if (host === undefined || port === undefined || port > 65_535) {
    throw new IdmintError(
      'INVALID_REQUEST',
      `${quote(text)} is not an address; write HOST:PORT or [IPV6]:PORT`,
    );
  }
  return { host, port };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
