import { clientOf } from '../client/support';
import { steppableClock } from '../support/fake-time';
import { type NodeProcess, startNode } from '../support/nodes';

/** The ways in which a counter is kept, each with its settings and what a call to it must say. */
export const COUNTERS = [
  ['plain', {}, {}],
  ['strict', { strict: true }, {}],
  ['scoped', { scoped: true }, { scope: 'acme' }],
  ['gapless', { gapless: true }, {}],
] as const;

/** A standalone node at noon on 2 January 2027. */
export async function startInJanuary() {
  const offsetMs = Date.parse('2027-01-02T12:00Z') - Date.now();
  const { env, setOffset } = steppableClock(offsetMs);
  return { node: await startNode({ env }), offsetMs, setOffset };
}

const clients = new WeakMap<NodeProcess, ReturnType<typeof clientOf>>();
let serial = 0;

/** Calls to one keyspace. `draw` makes up an idempotency key where the keyspace needs one. */
export function seriesOn(node: NodeProcess, spec, call = {}) {
  const { name, gapless } = spec;
  const client = clients.get(node) ?? clientOf(node, { timeoutMs: 30_000 });
  clients.set(node, client);
  const draw = (date?: string, more = {}) =>
    client.nextText(name, { ...call, ...(gapless && { idempotencyKey: `key-${serial++}` }), date, ...more });
  return {
    name,
    spec,
    draw,
    async drawOn(...dates: (string | undefined)[]) {
      const ids = [];
      for (const date of dates) ids.push(await draw(date));
      return ids;
    },
    current: (date?: string) => client.current(name, { ...call, date }),
    decode: (id: string) => client.decode(name, id),
    advance: (past: object) =>
      'scope' in call
        ? node.admin.call('AdvanceScopes', { name, targets: [{ ...call, ...past }] })
        : node.admin.call('AdvanceKeyspace', { name, ...past }),
    retire: () => node.admin.call('RetireKeyspace', { name }),
  };
}

export const newSpec = (settings: object) => ({ name: `series-${serial++}`, kind: 'code', ...settings });

/** Makes a keyspace of a new name, which is a code unless the settings say otherwise. */
export async function newSeries(node: NodeProcess, settings: object, call = {}) {
  const spec = newSpec(settings);
  const { example } = await node.admin.call('CreateKeyspace', { spec });
  return { ...seriesOn(node, spec, call), example };
}
