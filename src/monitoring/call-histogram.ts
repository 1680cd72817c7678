import type { Metric, MetricValueWithName } from 'prom-client';

/**
 * A histogram with one label, for a prom-client registry.
 * The library's own histogram checks and hashes the labels on every observation, which takes longer than issuing an ID.
 */
export class CallHistogram<Value extends string> {
  readonly metric: Metric;
  /** For each value of the label: a count for each bucket, one for above them all, and the sum. */
  private readonly tallies: ReadonlyMap<Value, Float64Array>;

  constructor(
    private readonly name: string,
    help: string,
    private readonly label: string,
    values: readonly Value[],
    private readonly bounds: readonly number[],
  ) {
    this.tallies = new Map(values.map((value) => [value, new Float64Array(bounds.length + 2)]));
    const head = { name, help, type: 'histogram' };
    this.metric = { ...head, get: async () => ({ ...head, values: this.samples() }) } as unknown as Metric;
  }

  observe(value: Value, amount: number, times = 1): void {
    const { bounds } = this;
    const tally = this.tallies.get(value) as Float64Array;
    let bucket = 0;
    while (bucket < bounds.length && amount > (bounds[bucket] as number)) bucket++;
    (tally[bucket] as number) += times;
    (tally[bounds.length + 1] as number) += amount * times;
  }

  private samples(): MetricValueWithName<string>[] {
    const { name, bounds } = this;
    return [...this.tallies].flatMap(([value, tally]) => {
      const labels = { [this.label]: value };
      let count = 0;
      const buckets = [...bounds, '+Inf'].map((le, i) => {
        count += tally[i] as number;
        return { metricName: `${name}_bucket`, labels: { le, ...labels }, value: count };
      });
      return [
        ...buckets,
        { metricName: `${name}_sum`, labels, value: tally.at(-1) as number },
        { metricName: `${name}_count`, labels, value: count },
      ];
    });
  }
}
