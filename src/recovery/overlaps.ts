import { quote } from '../base/errors';
import { max, min, type Span } from '../base/spans';
import { isCounter, keyspaceNameOf, nameIn, PATHS } from '../store/paths';

interface Held extends Span {
  readonly node: string;
}

/**
 * Finds what two nodes have both reserved. That happens only if a node went on in a store that had lost writes.
 * A table's rounds count as spans of its revisions.
 */
export class Overlaps {
  /** By generation and path. The spans of one node are in a row, and rise. */
  private readonly held = new Map<number, Map<string, Held[]>>();

  /** Call this in the order of one journal, and for one journal after the other. Without `from`, it is a give-back. */
  note(node: string, generation: number, path: string, from: bigint | undefined, to: bigint): void {
    const paths = this.held.get(generation) ?? new Map<string, Held[]>();
    const spans = paths.get(path) ?? [];
    this.held.set(generation, paths.set(path, spans));
    let start = from;
    // The last span is cut or extended. A snapshot in the journal repeats it.
    for (let last = spans.at(-1); last?.node === node && last.to >= (start ?? to); last = spans.at(-1)) {
      spans.pop();
      if (last.from < to) start = min(start ?? to, last.from);
      if (from === undefined && start !== undefined) break;
    }
    if (start !== undefined) spans.push({ node, from: start, to });
  }

  /** A sentence for each mark or table. */
  find(generation: number): string[] {
    return [...(this.held.get(generation) ?? [])].flatMap(([path, spans]) => {
      const nodes = new Set<string>();
      let shared: Span | undefined;
      let furthest: Held | undefined;
      for (const span of spans.toSorted((a, b) => Number(a.from - b.from))) {
        if (furthest && furthest.to > span.from && furthest.node !== span.node) {
          nodes.add(furthest.node).add(span.node);
          shared = { from: shared?.from ?? span.from, to: max(shared?.to ?? 0n, min(furthest.to, span.to)) };
        }
        if (!furthest || span.to > furthest.to) furthest = span;
      }
      return shared ? `${[...nodes].sort().join(' and ')} ${describe(path, shared)}` : [];
    });
  }
}

function describe(path: string, { from, to }: Span): string {
  const name = keyspaceNameOf(nameIn(path));
  if (path === PATHS.table(nameIn(path)))
    return `have both continued from the same counts of keyspace ${quote(name)}, so a scope that both served may have got a number twice`;
  if (!isCounter(path)) return `have both held the worker ID ${path}, so its IDs may have been issued twice`;
  const period = path === PATHS.counter(nameIn(path)) ? '' : ` in the period of ${path}`;
  return `have both reserved the counts ${from + 1n} to ${to} of keyspace ${quote(name)}${period}, so those IDs may have been issued twice`;
}
