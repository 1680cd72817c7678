import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { idmint, type NodeProcess } from '../support/nodes';
import { tempDirectory } from '../support/process';
import { plainStub } from '../support/stub';

export const stubsOf = (nodes: NodeProcess[]) => nodes.map(({ address }) => plainStub(address));
export const ascending = (ids: bigint[]) => [...BigInt64Array.from(ids).sort()];
export const repeatsIn = (ids: unknown[]) => ids.length - new Set(ids).size;

export const counting = (first: bigint, count: number, step = 1n) =>
  Array.from({ length: count }, (_, i) => first + BigInt(i) * step);

export const cliJson = async (node: NodeProcess, ...args: string[]) =>
  JSON.parse(await node.cli(...args, '--json'));

/** The one line with which a command fails. */
export async function cliError(node: NodeProcess, ...args: string[]) {
  const result = await idmint([...args, '--server', node.address]);
  expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(/^error: .+\n$/) });
  return result.stderr;
}

export function fileWith(contents: string | Buffer) {
  const file = join(tempDirectory(), 'keyspaces.yaml');
  writeFileSync(file, contents);
  return file;
}
