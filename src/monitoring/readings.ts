import type { Definition } from '../formats/definition';
import { KINDS } from '../formats/keyspace-spec';
import type { IdNode } from '../node/id-node';
import type { OpenKeyspace } from '../node/open-keyspace';
import { LISTED_CALLERS } from './caller-counts';
import { type Forecast, type Room, roomUsed } from './forecast';
import type { Inspector } from './inspector';
import type { Survey } from './survey';

/** No metric has more keyspaces or pools than this among its labels. */
const MAX_LABELLED = 20;

/** A metric that is read at the scrape, and so costs a call nothing. It is a counter if its name ends in "_total". */
export type Reading = { readonly name: string; readonly help: string } & (
  | { readonly label?: undefined; read(): number | boolean | undefined }
  | { readonly label: string; read(): (readonly [label: string, value: number])[] }
);

/** Chooses the keyspaces whose volume may show in a reading, under a label or in a total. */
export type KeyspaceFilter = (definition: Definition) => boolean;

/** The items with the lowest `rank`, so that an alert sees the worst ones however many items there are. */
function lowest<T>(items: Iterable<T> | undefined, rank: (item: T) => number): T[] {
  return Array.from(items ?? [], (item) => ({ item, rank: rank(item) }))
    .filter(({ rank }) => Number.isFinite(rank))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, MAX_LABELLED)
    .map(({ item }) => item);
}

/** Sums the issued IDs by kind. The sums never fall, even when a freeze or a restore empties the registry. */
function issuedByKind({ registry }: IdNode, includes: KeyspaceFilter): () => [string, number][] {
  const sums = new Map<string, number>(KINDS.map((kind) => [kind, 0]));
  let counted = new Map<OpenKeyspace, number>();
  return () => {
    for (const keyspace of new Set([...counted.keys(), ...registry.keyspaces.values()])) {
      if (!includes(keyspace.definition)) continue;
      const { kind } = keyspace.definition.settings;
      sums.set(kind, (sums.get(kind) ?? 0) + keyspace.issued.total - (counted.get(keyspace) ?? 0));
    }
    counted = new Map(Array.from(registry.keyspaces.values(), (open) => [open, open.issued.total]));
    return [...sums];
  };
}

export function trafficReadings(node: IdNode, includes: KeyspaceFilter): Reading[] {
  const busiest = (): [string, OpenKeyspace][] =>
    lowest(
      [...node.registry.keyspaces].filter(
        ([, { definition, issued }]) => issued.total > 0 && includes(definition),
      ),
      ([, { issued }]) => -issued.perSecond(),
    );
  return [
    {
      name: 'idmint_ids_issued_total',
      help: 'IDs issued by this node. A forwarded call counts on the node that answers it.',
      label: 'kind',
      read: issuedByKind(node, includes),
    },
    {
      name: 'idmint_keyspace_ids_issued_total',
      help: `IDs issued by this node, for its ${MAX_LABELLED} busiest keyspaces.`,
      label: 'keyspace',
      read: () => busiest().map(([name, { issued }]) => [name, issued.total]),
    },
    {
      name: 'idmint_forwards_total',
      help: 'Calls for a keyspace that another node owns. The outcome is answered, or issued_here if no owner answered.',
      label: 'outcome',
      read: () => Object.entries(node.forwarder.outcomes),
    },
  ];
}

export function callerReading({ callers }: Inspector): Reading {
  return {
    name: 'idmint_caller_ids_issued_total',
    help: `IDs given to this node's ${LISTED_CALLERS} busiest callers. A call counts on the node that was asked.`,
    label: 'caller',
    read: () => callers.busiest(LISTED_CALLERS).map(({ name, issued }) => [name, Number(issued)]),
  };
}

export function healthReadings(node: IdNode, inspector: Inspector, includes: KeyspaceFilter): Reading[] {
  const { store, fence, time, membership, catalogue, generators } = node;
  return [
    { name: 'idmint_ready', help: '1 while this node can issue IDs.', read: () => node.ready },
    {
      name: 'idmint_frozen',
      help: '1 while this node refuses to issue because the store may have lost writes.',
      read: () => Boolean(fence.frozen),
    },
    {
      name: 'idmint_journal_failing',
      help: "1 while this node cannot write its journal, or renew the journal's full copy.",
      read: () => inspector.journalProblem() !== undefined,
    },
    {
      name: 'idmint_store_connected',
      help: '1 while this node is connected to its store.',
      read: () => store.session !== 0,
    },
    {
      name: 'idmint_autonomy_seconds',
      help: 'How long this node could go on without its store, at the present rate. Strict, scoped and gapless keyspaces are left out.',
      read: () => inspector.autonomySeconds(includes),
    },
    {
      name: 'idmint_clock_skew_seconds',
      help: "This node's time minus the store's.",
      read: () => time.skewMs / 1000,
    },
    {
      name: 'idmint_fallback_pools',
      help: 'Layouts in which this node has no worker ID, and so needs the fallback counter.',
      read: () => (fence.frozen ? 0 : generators.pools().filter((pool) => pool.remainingMs() <= 0).length),
    },
    {
      name: 'idmint_members',
      help: 'Members on the ring, as this node sees it.',
      read: () => membership.ring.members.length,
    },
    {
      name: 'idmint_members_missing',
      help: 'Members that vanished without a clean stop in the last 24 hours, and were not dismissed.',
      read: () => node.attendance?.missing().length ?? 0,
    },
    { name: 'idmint_keyspaces', help: 'Keyspaces that this node knows.', read: () => catalogue.size },
    {
      name: 'idmint_keyspaces_limit',
      help: 'The most keyspaces that this cluster may have.',
      read: () => catalogue.limit,
    },
    {
      name: 'idmint_cluster_info',
      help: 'Always 1. Names the cluster that this node belongs to.',
      label: 'cluster_id',
      // There is no cluster ID until the store has been checked.
      read: () => (fence.clusterId ? [[fence.clusterId, 1]] : []),
    },
  ];
}

export function surveyReadings(node: IdNode, includes: KeyspaceFilter, survey: Survey): Reading[] {
  const { env, time } = node;
  const included = (): Forecast[] | undefined =>
    survey.latest()?.keyspaces.filter(({ definition }) => includes(definition));
  const soonest = () => lowest(included(), ({ runsOutMs }) => runsOutMs);
  const mostCrowded = (room: Room): [string, number][] =>
    lowest(included(), (forecast) => -(roomUsed(forecast)[room] ?? Number.NaN)).map((forecast) => [
      forecast.definition.settings.name,
      roomUsed(forecast)[room] as number,
    ]);
  const fullest = () => lowest(survey.latest()?.pools, ({ free, size }) => free / size);
  return [
    {
      name: 'idmint_keyspace_time_left_seconds',
      help: `Time until a keyspace's IDs or its time field run out. The ${MAX_LABELLED} soonest, from one member.`,
      label: 'keyspace',
      read: () =>
        soonest().map(({ definition, runsOutMs }) => [
          definition.settings.name,
          Math.max(0, runsOutMs - time.safeMs()) / 1000,
        ]),
    },
    {
      name: 'idmint_keyspace_ids_left',
      help: `IDs left in a sequence or in a counter's period. The ${MAX_LABELLED} fullest, from one member.`,
      label: 'keyspace',
      read: () =>
        lowest(included(), ({ used = Number.NaN }) => -used).map(({ definition, left }) => [
          definition.settings.name,
          Number(left),
        ]),
    },
    {
      name: 'idmint_keyspace_ids_used_ratio',
      help: `The share of IDs used. A counter that will last until its period ends is left out. The ${MAX_LABELLED} fullest, from one member.`,
      label: 'keyspace',
      read: () => mostCrowded('ids'),
    },
    {
      name: 'idmint_keyspace_scopes_used_ratio',
      help: `A keyspace's scopes, divided by its max-scopes. The ${MAX_LABELLED} fullest, from one member.`,
      label: 'keyspace',
      read: () => mostCrowded('scopes'),
    },
    {
      name: 'idmint_keyspace_receipts_used_ratio',
      help: `The room that a keyspace's receipts take, divided by its receipt-room. The ${MAX_LABELLED} fullest, from one member.`,
      label: 'keyspace',
      read: () => mostCrowded('receipts'),
    },
    {
      name: 'idmint_keyspaces_unreadable',
      help: 'Keyspaces whose definition or counter could not be read, so that their time left is unknown. From one member.',
      read: () => survey.latest()?.unreadable,
    },
    {
      name: 'idmint_worker_ids_free',
      help: `Worker IDs that a node could claim now, in the ${MAX_LABELLED} fullest pools. From one member.`,
      label: 'pool',
      read: () => fullest().map(({ pool, free }) => [pool, free]),
    },
    {
      name: 'idmint_worker_ids_capacity',
      help: `Worker IDs that nodes may hold, in the ${MAX_LABELLED} fullest pools. From one member.`,
      label: 'pool',
      read: () => fullest().map(({ pool, size }) => [pool, size]),
    },
    {
      name: 'idmint_survey_age_seconds',
      help: 'Time since the metrics that come from one member were read from the store.',
      read: () => {
        const result = survey.latest();
        return result && (env.clock.monotonicMs() - result.takenMs) / 1000;
      },
    },
  ];
}
