import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { idmint, type NodeProcess } from '../support/nodes';
import { ROOT } from '../support/process';
import { eventually } from '../support/wait';

export const RULES_FILE = join(ROOT, 'deploy/prometheus/rules.yaml');

export const readProjectFile = (path: string) => readFileSync(join(ROOT, path), 'utf8');

export const RULES: {
  alert: string;
  expr: string;
  labels: { severity: string };
  annotations: { runbook: string };
}[] = parse(readFileSync(RULES_FILE, 'utf8')).groups[0].rules;

/** By series, as it is written: `name{label="value"}`. */
export function samplesOf(text: string): Record<string, number> {
  return Object.fromEntries(
    Array.from(text.matchAll(/^([^#\s].*) (\S+)$/gm), ([, series, value]) => [series, Number(value)]),
  );
}

export async function scrape(node: NodeProcess) {
  return samplesOf(await (await node.http('/metrics')).text());
}

/** The samples of a metric that has one label, by that label's value. */
export function byLabel(samples: Record<string, number>, name: string): Record<string, number> {
  return Object.fromEntries(
    Object.entries(samples)
      .filter(([series]) => series.startsWith(`${name}{`))
      .map(([series, value]) => [series.split('"')[1], value]),
  );
}

/** Waits for a scrape that has these samples. */
export function scrapeShows(node: NodeProcess, samples: Record<string, unknown>) {
  return eventually(async () => expect(await scrape(node)).toMatchObject(samples), {
    timeoutMs: 40_000,
    intervalMs: 100,
  });
}

export const statusCommand = (node: NodeProcess, ...args: string[]) =>
  idmint(['status', '--server', node.address, ...args]);
