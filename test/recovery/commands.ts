import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { CLI, idmint, type NodeProcess, QUICK_START } from '../support/nodes';
import { spawnTethered, tempDirectory } from '../support/process';

export async function backUp(node: NodeProcess) {
  const file = join(tempDirectory(), 'backup.json');
  await node.cli('backup', file);
  return file;
}

/** `idmint restore`, killed once it has done its work and only waits. */
export function restoreWithoutWaiting(args: string[]) {
  const child = spawnTethered([...CLI, 'restore', ...args], QUICK_START);
  let output = '';
  return new Promise<void>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on('data', (text) => {
        output += text;
        if (output.includes('\nwaiting')) child.kill('SIGKILL');
      });
    }
    child.on('close', (code) => (code === null ? resolve() : reject(new Error(output))));
  });
}

/** The one line with which a command fails. */
export async function errorOf(...args: string[]) {
  const { code, stderr } = await idmint(args);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^error: .*\n$/) });
  return stderr;
}

/** Gives an edited backup a checksum that fits, as a program that writes backups would. */
export function signed(text: string) {
  const [first, ...rest] = text.split('\n');
  const { sha256, ...content } = JSON.parse(first);
  const checksum = createHash('sha256').update(JSON.stringify(content)).digest('hex');
  return [JSON.stringify({ ...content, sha256: checksum }), ...rest].join('\n');
}
