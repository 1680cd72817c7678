import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onCleanUp, tempDirectory } from '../../support/process';

const HEADER_BYTES = 12;
const TYPE_A = 1;

/** Resolves `name` to the published addresses: over DNS on loopback, and in a hosts file for Java. */
export async function startNameServer(name: string) {
  let addresses: string[] = [];
  const hostsFile = join(tempDirectory(), 'hosts');
  const socket = createSocket('udp4', (query, { port, address }) => {
    const nameEnd = query.indexOf(0, HEADER_BYTES) + 1;
    const found = query.readUInt16BE(nameEnd) === TYPE_A ? addresses : [];
    // The query's ID, "an authoritative answer", one question, and the count of records.
    const header = [query[0], query[1], 0x85, 0x80, 0, 1, 0, found.length, 0, 0, 0, 0];
    // The question's name, type A, class IN, no caching, and four bytes.
    const records = found.flatMap((each) => [
      0xc0,
      HEADER_BYTES,
      0,
      1,
      0,
      1,
      0,
      0,
      0,
      0,
      0,
      4,
      ...each.split('.').map(Number),
    ]);
    socket.send(
      Buffer.from([...header, ...query.subarray(HEADER_BYTES, nameEnd + 4), ...records]),
      port,
      address,
    );
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  onCleanUp(() => socket.close());
  return {
    address: `127.0.0.1:${socket.address().port}`,
    hostsFile,
    publish(hosts: string[]) {
      addresses = hosts;
      writeFileSync(`${hostsFile}.new`, hosts.map((host) => `${host} ${name}\n`).join(''));
      renameSync(`${hostsFile}.new`, hostsFile);
    },
  };
}
