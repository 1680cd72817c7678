import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry as MetricRegistry } from 'prom-client';
import type { IdmintError } from '../core/errors';
import type { IdNode } from './id-node';

export const METHODS = ['Next', 'Reserve', 'Stream', 'Decode', 'Discover', 'HttpNext', 'HttpDecode'] as const;
export type Method = (typeof METHODS)[number];

/** What Prometheus scrapes. Gauges are read at the scrape, so they cost a call nothing. */
export class Metrics {
  readonly registry = new MetricRegistry();
  private readonly durations: Record<Method, Histogram.Internal<'method'>>;
  private readonly errors: Counter<'method' | 'reason'>;

  constructor(node: IdNode) {
    const registers = [this.registry];
    collectDefaultMetrics({ register: this.registry });
    const duration = new Histogram({
      name: 'idmint_request_duration_seconds',
      help: 'Time from a request to its answer, refusals included.',
      labelNames: ['method'],
      buckets: [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5],
      registers,
    });
    this.durations = Object.fromEntries(
      METHODS.map((method) => [method, duration.labels(method)]),
    ) as Metrics['durations'];
    this.errors = new Counter({
      name: 'idmint_request_errors_total',
      help: 'Refused requests.',
      labelNames: ['method', 'reason'],
      registers,
    });
    new Gauge({
      name: 'idmint_ready',
      help: '1 while this node can issue IDs.',
      registers,
      collect() {
        this.set(Number(node.inspector.ready));
      },
    });
  }

  observe(method: Method, elapsedMs: number, error?: IdmintError): void {
    this.durations[method].observe(elapsedMs / 1000);
    if (error) this.errors.inc({ method, reason: error.reason });
  }
}
