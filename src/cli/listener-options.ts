import { parseAddress } from '../base/address';
import type { OptionRow } from './option-row';
import { forFlag } from './parsers';

export const address = forFlag((text) => parseAddress(text));

export const LISTENER_OPTIONS: readonly OptionRow[] = [
  { flag: '--listen <host:port>', help: 'where to serve gRPC', fallback: '127.0.0.1:7070', parse: address },
  { flag: '--http <host:port>', help: 'where to serve HTTP', fallback: '127.0.0.1:7071', parse: address },
  {
    flag: '--redis <host:port>',
    help: 'where to serve the Redis protocol (default: nowhere)',
    parse: address,
  },
  { flag: '--leaf-api', help: "serves Leaf's /api/segment/get/KEY and /api/snowflake/get/KEY on --http" },
];
