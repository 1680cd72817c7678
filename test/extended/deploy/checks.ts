import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { byLabel, samplesOf } from '../../monitoring/helpers';
import { ROOT } from '../../support/process';
import { eventually } from '../../support/wait';
import type { Container } from './container';
import { PATIENCE } from './pods';

export const TOKEN = 'deploy-token-0123456789';
export const MONITOR_TOKEN = 'monitor-token-0123456789';
export const TOKENS = `tokens:
  - { name: operator, token: ${TOKEN}, rights: [issue, admin] }
  - { name: prometheus, token: ${MONITOR_TOKEN}, rights: [monitor] }
`;

export const DEPLOYING = readFileSync(join(ROOT, 'docs/deploying.md'), 'utf8');

export async function idmintIn(container: Container, ...args: string[]) {
  const { code, stdout, stderr } = await container.exec('idmint', ...args, '--token', TOKEN);
  if (code !== 0) throw new Error(`${stderr}${stdout}\n${container.log}`);
  return stdout.trim();
}

/** Consecutive IDs through different nodes show that they reach the owner at its advertised address. */
export async function expectOneCluster(nodes: Container[], names: string[], trust?: object) {
  // A node that has not yet heard of the owner, or has no link to it, would issue the ID itself.
  for (const node of nodes)
    await eventually(async () => {
      const { members } = JSON.parse(await idmintIn(node, 'status', '--json'));
      expect(members.map(({ name }) => name)).toEqual(names);
    }, PATIENCE);
  await idmintIn(nodes[0], 'keyspace', 'create', 'orders', '--kind', 'sequence');
  const headers = { authorization: `Bearer ${TOKEN}` };
  const draw = async (node: Container, options: object) => {
    const url = `${trust ? 'https' : 'http'}://${node.address}:7071/v1/keyspaces/orders/ids`;
    return JSON.parse(await answerTo(url, { ...trust, ...options, method: 'POST' }));
  };
  for (const [i, node] of nodes.entries()) {
    expect((await draw(node, {})).error.reason).toBe('NO_CREDENTIAL');
    expect(await draw(node, { headers })).toEqual({ ids: [`${i + 1}`] });
    expect(statSync(`/proc/${node.pid}`).uid).not.toBe(0);
  }
}

export async function expectEveryFigure(node: Container, url: string, token: string, trust?: object) {
  await idmintIn(
    node,
    'keyspace',
    'create',
    'members',
    '--kind',
    'sequence',
    '--max',
    '9999999',
    '--scramble',
  );
  expect(await answerTo(url, { ...trust })).toMatch(/^idmint_metrics_withheld 1$/m);
  const headers = { authorization: `Bearer ${token}` };
  expect(await answerTo(url, { ...trust, headers })).toMatch(/^idmint_metrics_withheld 0$/m);
}

/** Waits until the node says what the alert IdmintFrozen looks for, and has its connection to ZooKeeper. */
export function untilFrozen({ address }: Container, trust?: object) {
  return eventually(async () => {
    const metrics = await metricsOf(address, trust);
    for (const name of ['frozen', 'store_connected']) expect(metrics).toContain(`\nidmint_${name} 1\n`);
  }, PATIENCE);
}

/** Waits until the node has made a write of its own after this call, as an idle one does every second or two. */
export async function untilWritten({ address }: Container, trust?: object) {
  const headers = { authorization: `Bearer ${MONITOR_TOKEN}` };
  const commits = async () => {
    const samples = samplesOf(await metricsOf(address, trust, headers));
    const failures = Object.values(byLabel(samples, 'idmint_store_failures_total'));
    const all = samples['idmint_store_operation_duration_seconds_count{operation="commit"}'];
    return failures.reduce((rest, count) => rest - count, all);
  };
  const before = await commits();
  // A few commits only compare the clocks or check the catalogue, and those leave no trace in the journal.
  await eventually(async () => (await commits()) >= before + 5, PATIENCE);
}

const metricsOf = (address: string, trust?: object, headers = {}) =>
  answerTo(`${trust ? 'https' : 'http'}://${address}:7071/metrics`, { ...trust, headers });

async function answerTo(url: string, options: object) {
  const request = (url.startsWith('https') ? tlsRequest : plainRequest)(url, { ...options, agent: false });
  return text((await once(request.end(), 'response'))[0]);
}
