import { Counter, collectDefaultMetrics, Gauge, type Metric, Registry as MetricRegistry } from 'prom-client';
import type { IdmintError } from '../core/errors';
import { CallHistogram } from './call-histogram';
import type { IdNode } from './id-node';
import { healthReadings, type Reading, surveyReadings, trafficReadings } from './readings';

const METHODS = ['Next', 'Reserve', 'Stream', 'Decode', 'Discover', 'HttpNext', 'HttpDecode'] as const;
export type Method = (typeof METHODS)[number];

/** Gauges of prom-client's that are named like counters. Each has a twin without the suffix. */
const MISNAMED = ['handles', 'requests', 'resources'].map((what) => `nodejs_active_${what}_total`);

/** What Prometheus scrapes. A scrape answers from memory, whatever state the node or its store is in. */
export class Metrics {
  readonly registry = new MetricRegistry();
  private readonly durations = new CallHistogram<Method>(
    'idmint_request_duration_seconds',
    'Time from a request to its answer, refusals included.',
    'method',
    METHODS,
    [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5],
  );
  private readonly errors: Counter<'method' | 'code' | 'reason'>;

  constructor(node: IdNode, storeMetrics: readonly Metric[] = []) {
    const { registry } = this;
    registry.registerMetric(this.durations.metric);
    this.errors = new Counter({
      name: 'idmint_request_errors_total',
      help: 'Refused requests.',
      labelNames: ['method', 'code', 'reason'],
      registers: [registry],
    });
    const readings = [...trafficReadings(node), ...healthReadings(node), ...surveyReadings(node)];
    for (const metric of [...readings.map(metricOf), ...storeMetrics]) registry.registerMetric(metric);
    collectDefaultMetrics({ register: registry });
    for (const name of MISNAMED) registry.removeSingleMetric(name);
  }

  observe(method: Method, elapsedMs: number, error?: IdmintError): void {
    this.durations.observe(method, elapsedMs / 1000);
    if (error) this.errors.inc({ method, code: error.code, reason: error.reason });
  }
}

function metricOf(reading: Reading): Metric {
  const { name, help, label } = reading;
  const collect = (): void => {
    metric.reset();
    if (reading.label !== undefined) {
      // Two ranges of worker IDs in one pool share a label. The fuller comes first, and is the one to keep.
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
