import { BlockList, isIP } from 'node:net';

function listOf(add: (list: BlockList) => void): (host: string) => boolean {
  const list = new BlockList();
  add(list);
  return (host) => isIP(host) !== 0 && list.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');
}

const isLoopbackIp = listOf((list) => {
  list.addSubnet('127.0.0.0', 8);
  list.addAddress('::1', 'ipv6');
});

/** Any other name counts as beyond loopback, whatever it resolves to today. */
export const isLoopback = (host: string): boolean => host.toLowerCase() === 'localhost' || isLoopbackIp(host);

export const isWildcard = listOf((list) => {
  list.addAddress('0.0.0.0');
  list.addAddress('::', 'ipv6');
});
