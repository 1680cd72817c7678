import { inBatches } from '../../dist/base/async';
import type { NodeProcess } from './nodes';
import { plainStub } from './stub';

/** Keyspaces of all kinds in turn, half of them with a counter. */
export function mixedSpecs(count: number) {
  const shapes = [
    { kind: 'sequence' },
    { kind: 'code', template: 'INV-{time:yyyy}-{counter:8}{check}', zone: 'Europe/Berlin', scramble: true },
    { kind: 'snowflake' },
    { kind: 'uuid' },
  ];
  return Array.from({ length: count }, (_, i) => ({ name: `tenant-${i}`, ...shapes[i % shapes.length] }));
}

/** Resolves with one ID of each keyspace, in their order. Rejects if any is refused. */
export async function drawFromEach(node: NodeProcess, specs: { name: string }[]) {
  const stream = plainStub(node.address).stream();
  const waiting = new Map();
  const broken = new Promise((_, reject) => stream.on('error', reject));
  stream.on('data', (answer) => waiting.get(answer.requestId)(answer));
  const drawn = inBatches([...specs.entries()], async ([requestId, { name }]) => {
    stream.write({ keyspace: name, requestId });
    const { ids, textIds, refusal } = await new Promise((resolve) => waiting.set(requestId, resolve));
    if (refusal) throw new Error(`${name}: ${refusal.message}`);
    return ids[0] ?? textIds[0];
  });
  return Promise.race([drawn, broken]).finally(() => stream.end()) as Promise<string[]>;
}
