import { type Address, parseAddress } from '../../base/address';
import { IdmintError, quote } from '../../base/errors';

export interface Ensemble {
  readonly servers: Address[];
  /** An absolute path. It is never ZooKeeper's own root, "/". */
  readonly root: string;
}

const DEFAULT_PORT = 2181;
const DEFAULT_ROOT = '/idmint';
const ROOT_PART = /^(?!\.\.?$)[\w.-]+$/;

/** Reads `HOST[:PORT],...[/ROOT]`. */
export function parseConnectString(text: string): Ensemble {
  if (text.includes('@')) {
    // The error does not quote the text, which probably holds a password.
    throw new IdmintError('INVALID_REQUEST', 'a ZooKeeper address takes no credentials; write HOSTS[/ROOT]');
  }
  const [hosts = '', ...parts] = text.trim().replace(/\/$/, '').split('/');
  const servers = hosts.split(',').map((host) => parseAddress(host, DEFAULT_PORT));
  if (servers.some(({ port }) => port === 0)) throw refusal(text, 'a port is from 1 to 65535');
  if (!parts.every((part) => ROOT_PART.test(part))) {
    throw refusal(text, 'write the root as /NAME/NAME, with letters, digits, "_", "-" and "."');
  }
  if (parts[0] === 'zookeeper') throw refusal(text, '/zookeeper is reserved; choose another root');
  return { servers, root: parts.length === 0 ? DEFAULT_ROOT : `/${parts.join('/')}` };
}

function refusal(text: string, advice: string): IdmintError {
  return new IdmintError('INVALID_REQUEST', `${quote(text)} is not a ZooKeeper address: ${advice}`);
}
