import { Counter, collectDefaultMetrics, Gauge, type Metric, Registry as MetricRegistry } from 'prom-client';
import type { IdmintError } from '../base/errors';
import type { Definition } from '../formats/definition';
import type { IdNode } from '../node/id-node';
import { CallHistogram } from './call-histogram';
import type { Inspector } from './inspector';
import {
  callerReading,
  healthReadings,
  type KeyspaceFilter,
  type Reading,
  surveyReadings,
  trafficReadings,
} from './readings';
import { Survey } from './survey';

const METHODS = [
  'Next',
  'Batch',
  'Reserve',
  'Stream',
  'Current',
  'Decode',
  'Discover',
  'HttpNext',
  'HttpCurrent',
  'HttpDecode',
  'LeafGet',
  'RedisIncr',
  'RedisNext',
  'RedisGet',
] as const;
export type Method = (typeof METHODS)[number];

/** These gauges of prom-client are named like counters. Each has a twin without the suffix. */
const MISNAMED = ['handles', 'requests', 'resources'].map((what) => `nodejs_active_${what}_total`);

/**
 * The metrics that reveal nothing of a scrambled keyspace's volume, once their readings leave such keyspaces out.
 * Counts of requests, forwards and store operations are not listed, and neither are CPU time and memory. They grow with
 * the traffic of all keyspaces, so subtracting the known traffic would reveal that of the scrambled ones.
 */
const ANONYMOUS_METRICS = [
  'idmint_ids_issued_total',
  'idmint_keyspace_ids_issued_total',
  'idmint_keyspace_time_left_seconds',
  'idmint_keyspace_ids_left',
  'idmint_keyspace_ids_used_ratio',
  'idmint_keyspace_scopes_used_ratio',
  'idmint_keyspace_receipts_used_ratio',
  'idmint_autonomy_seconds',
  'idmint_ready',
  'idmint_frozen',
  'idmint_journal_failing',
  'idmint_store_connected',
  'idmint_store_disconnects_total',
  'idmint_clock_skew_seconds',
  'idmint_fallback_pools',
  'idmint_members',
  'idmint_members_missing',
  'idmint_keyspaces',
  'idmint_keyspaces_limit',
  'idmint_cluster_info',
  'idmint_keyspaces_unreadable',
  'idmint_worker_ids_free',
  'idmint_worker_ids_capacity',
  'idmint_survey_age_seconds',
  'idmint_metrics_withheld',
];

const isUnscrambled = ({ settings }: Definition): boolean => !settings.scramble;

/** What Prometheus scrapes. A scrape answers from memory, whatever state the node or its store is in. */
export class Metrics {
  /** Holds all metrics, with nothing withheld. */
  readonly registry = new MetricRegistry();
  private readonly withoutScrambled = new MetricRegistry();
  /** This never becomes false again: a restore may remove the keyspace, but its traffic stays in the metrics. */
  private hasSeenScrambled = false;
  private readonly durations = new CallHistogram<Method>(
    'idmint_request_duration_seconds',
    'Time from a request to its answer, refusals included.',
    'method',
    METHODS,
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5],
  );
  private readonly errors: Counter<'method' | 'code' | 'reason'>;

  constructor(node: IdNode, inspector: Inspector, storeMetrics: readonly Metric[] = []) {
    const { registry } = this;
    registry.registerMetric(this.durations.metric);
    this.errors = new Counter({
      name: 'idmint_request_errors_total',
      help: 'Refused requests.',
      labelNames: ['method', 'code', 'reason'],
      registers: [registry],
    });
    const survey = new Survey(node, inspector);
    const fill = (target: MetricRegistry, includes: KeyspaceFilter): void => {
      const readings = [
        ...trafficReadings(node, includes),
        callerReading(inspector),
        ...healthReadings(node, inspector, includes),
        ...surveyReadings(node, includes, survey),
        {
          name: 'idmint_metrics_withheld',
          help: '1 if this scrape lacks figures because it came without the right monitor.',
          read: () => target !== registry,
        },
      ];
      for (const metric of [...readings.map(metricOf), ...storeMetrics]) target.registerMetric(metric);
    };
    fill(registry, () => true);
    collectDefaultMetrics({ register: registry });
    for (const name of MISNAMED) registry.removeSingleMetric(name);

    fill(this.withoutScrambled, isUnscrambled);
    for (const { name } of this.withoutScrambled.getMetricsAsArray())
      if (!ANONYMOUS_METRICS.includes(name)) this.withoutScrambled.removeSingleMetric(name);
    // The node has not started yet, so this hears of every keyspace before its first call.
    node.catalogue.onChange((definitions) => {
      this.hasSeenScrambled ||= !definitions.every(isUnscrambled);
    });
  }

  /** For a scraper without the right `monitor`. Nothing is withheld while there is nothing to hide. */
  get anonymousRegistry(): MetricRegistry {
    return this.hasSeenScrambled ? this.withoutScrambled : this.registry;
  }

  observe(method: Method, elapsedMs: number, error?: IdmintError): void {
    this.durations.observe(method, elapsedMs / 1000);
    if (error) this.countError(method, error);
  }

  /** For calls that were answered together. */
  observeMany(method: Method, elapsedMs: number, calls: number): void {
    this.durations.observe(method, elapsedMs / 1000, calls);
  }

  countError(method: Method, error: IdmintError, calls = 1): void {
    this.errors.inc({ method, code: error.code, reason: error.reason }, calls);
  }
}

function metricOf(reading: Reading): Metric {
  const { name, help, label } = reading;
  const collect = (): void => {
    metric.reset();
    if (reading.label !== undefined) {
      // Two ranges of worker IDs in one pool share a label. The fuller range comes first, and its value is kept.
      for (const [text, value] of new Map(reading.read().reverse()))
        metric.inc({ [reading.label]: text }, value);
      return;
    }
    const value = Number(reading.read());
    // What is not known is absent, rather than a 0 that an alert would believe.
    if (Number.isFinite(value)) metric.inc(value);
    else metric.remove({});
  };
  const settings = { name, help, labelNames: label ? [label] : [], registers: [], collect };
  const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
  return metric;
}
