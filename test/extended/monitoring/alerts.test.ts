import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ErrorReason, IdmintError } from '../../../dist/base/errors';
import { RULES, RULES_FILE } from '../../monitoring/helpers';
import { cleanUp, run, tempDirectory } from '../../support/process';

// Series are in promtool's notation, a sample a minute: "5x90" is 5 throughout, "0+60x90" rises by 1 a second.
type Series = Record<string, string>;

const DAY = 86_400;
const steady = (value: number) => `${value}x90`;
const perSecond = (rate: number) => `0+${rate * 60}x90`;
/** `before`, and `after` for the last minutes up to the 80th, at which alerts are looked at. */
const lately = (minutes: number, before: number | '_', after: number) =>
  `${`${before} `.repeat(80 - minutes)}${after}x${minutes}`;

/** 100 events a second, of which `slow` take longer than the bound. */
const histogram = (name: string, labels: string, bound: string, slow: number) => ({
  [`${name}_bucket{${labels},le="${bound}"}`]: perSecond(100 - slow),
  [`${name}_bucket{${labels},le="1"}`]: perSecond(100),
  [`${name}_bucket{${labels},le="+Inf"}`]: perSecond(100),
  [`${name}_count{${labels}}`]: perSecond(100),
});
const requests = (slow: number) => histogram('idmint_request_duration_seconds', 'method="Next"', '0.1', slow);
const commits = (slow: number) =>
  histogram('idmint_store_operation_duration_seconds', 'operation="commit"', '0.25', slow);
const errors = (reason: ErrorReason, values: string) => ({
  [`idmint_request_errors_total{code="${new IdmintError(reason, '').code}",reason="${reason}"}`]: values,
});
const timeLeft = (values: string) => ({ 'idmint_keyspace_time_left_seconds{keyspace="orders"}': values });
const used = (room: string, values: string) => ({
  [`idmint_keyspace_${room}_used_ratio{keyspace="invoices"}`]: values,
});
const free = (values: string) => ({
  'idmint_worker_ids_free{pool="p"}': values,
  'idmint_worker_ids_capacity{pool="p"}': values.replace(/(?<![x\d])\d+/g, '100'),
});

const HEALTHY: Series = {
  up: steady(1),
  idmint_ready: steady(1),
  idmint_frozen: steady(0),
  idmint_journal_failing: steady(0),
  idmint_metrics_withheld: steady(0),
  idmint_store_connected: steady(1),
  idmint_autonomy_seconds: steady(1_000),
  idmint_clock_skew_seconds: steady(0.01),
  idmint_fallback_pools: steady(0),
  idmint_members_missing: steady(0),
  idmint_keyspaces: steady(15_999),
  idmint_keyspaces_limit: steady(20_000),
  'idmint_cluster_info{cluster_id="one"}': steady(1),
  'idmint_forwards_total{outcome="answered"}': perSecond(10),
  'idmint_forwards_total{outcome="issued_here"}': steady(3),
  ...requests(0),
  ...commits(0),
};
const SURVEY: Series = {
  idmint_survey_age_seconds: steady(15),
  idmint_keyspaces_unreadable: steady(0),
  ...free(steady(97)),
  ...timeLeft(steady(1_000 * DAY)),
};
const GONE = '_x90';
const ON_A = { instance: 'a' };
const OTHER_CLUSTER = {
  'idmint_cluster_info{cluster_id="one"}': GONE,
  'idmint_cluster_info{cluster_id="two"}': steady(1),
};

/** How the nodes a, which surveys, and b differ from healthy ones; and each alert that fires, with its summary and labels. */
interface Case {
  a?: Series;
  b?: Series;
  fires?: Record<string, [summary: string, labels?: object]>;
}

const CASES: Record<string, Case> = {
  'a healthy cluster': {},
  'a frozen cluster': {
    a: { idmint_frozen: lately(10, 0, 1), idmint_ready: lately(10, 1, 0) },
    b: { idmint_frozen: lately(10, 0, 1), idmint_ready: lately(10, 1, 0) },
    fires: {
      IdmintFrozen: [
        'idmint issues nothing: its store may have lost writes, or a final backup has stopped it.',
      ],
      IdmintNoNodeReady: ['No idmint node is ready.'],
    },
  },
  'nodes of two clusters behind one job': {
    b: OTHER_CLUSTER,
    fires: {
      IdmintSplitCluster: ['The nodes belong to 2 different clusters, which can issue the same IDs.'],
    },
  },
  'another cluster in another namespace': {
    b: { 'idmint_cluster_info{cluster_id="two",namespace="test"}': steady(1) },
  },
  'the very first refusal for a damaged record': {
    a: errors('DAMAGED_STATE', lately(2, '_', 1)),
    fires: {
      IdmintDamagedState: [
        'A record or a database counter is damaged or unusable, and calls that need it are refused.',
      ],
    },
  },
  'lasting refusals for a database counter that went back': {
    a: errors('COUNTER_BEHIND', perSecond(1)),
    fires: {
      IdmintDamagedState: [
        'A record or a database counter is damaged or unusable, and calls that need it are refused.',
      ],
    },
  },
  'damage that was repaired long ago': { a: errors('DAMAGED_STATE', steady(7)) },
  'one failed write to a journal': { a: { idmint_journal_failing: lately(0, 0, 1) } },
  'a restart': { b: { up: lately(1, 1, 0), idmint_ready: lately(1, 1, 0) } },
  'one node down': {
    b: { up: steady(0) },
    fires: { IdmintNodeDown: ['b cannot be scraped.', { instance: 'b' }] },
  },
  'a node that crashed, and that service discovery has dropped': {
    a: { idmint_members_missing: lately(6, 0, 1) },
    b: { up: GONE },
    fires: { IdmintMemberMissing: ['1 of the members vanished without a clean stop.'] },
  },
  'a crash that has only just happened': { a: { idmint_members_missing: lately(3, 0, 1) } },
  'no targets at all': {
    a: { up: GONE },
    b: { up: GONE },
    fires: { IdmintNoNodeReady: ['No idmint node is ready.'] },
  },
  'a node that never gets ready': {
    a: { idmint_ready: steady(0) },
    fires: { IdmintNodeNotReady: ['a runs, but is not ready.', ON_A] },
  },
  'a journal that cannot be written': {
    a: { idmint_journal_failing: lately(6, 0, 1) },
    fires: { IdmintJournalFailing: ['a cannot keep its journal, which a recovery would need.', ON_A] },
  },
  'an election in ZooKeeper': { a: { idmint_store_connected: lately(0, 1, 0) } },
  'an outage of ZooKeeper': {
    a: { idmint_store_connected: lately(2, 1, 0) },
    fires: { IdmintStoreDisconnected: ['a has no connection to ZooKeeper.', ON_A] },
  },
  'an outage that a node will not outlast': {
    a: {
      idmint_store_connected: lately(15, 1, 0),
      idmint_autonomy_seconds: lately(2, 1_000, 120),
      idmint_fallback_pools: lately(10, 0, 1),
    },
    fires: {
      IdmintStoreDisconnected: ['a has no connection to ZooKeeper.', ON_A],
      IdmintAutonomyRunningOut: ['a has no ZooKeeper, and will refuse calls in 2m 0s.', ON_A],
    },
  },
  'little in hand while ZooKeeper is up': { a: { idmint_autonomy_seconds: steady(20) } },
  'many slow writes': {
    a: commits(10),
    fires: { IdmintStoreSlow: ['Over 1% of writes to the store take more than 250 ms.'] },
  },
  'many slow requests': {
    a: requests(10),
    fires: { IdmintRequestsSlow: ['Over 1% of requests to a take more than 100 ms.', ON_A] },
  },
  'a few slow writes and requests': { a: { ...commits(0.5), ...requests(0.5) } },
  'many failures': {
    a: errors('STORE_UNAVAILABLE', perSecond(10)),
    fires: { IdmintRequestsFailing: ['5% of requests fail through no fault of the callers.'] },
  },
  "a few failures, and many callers' mistakes": {
    a: { ...errors('STORE_UNAVAILABLE', perSecond(1)), ...errors('KEYSPACE_NOT_FOUND', perSecond(50)) },
  },
  'owners that stay out of reach': {
    a: { 'idmint_forwards_total{outcome="issued_here"}': perSecond(1) },
    fires: {
      IdmintForwardingFailing: [
        'a cannot reach the owners of keyspaces, and issues their IDs out of order.',
        { ...ON_A, outcome: 'issued_here' },
      ],
    },
  },
  "an owner's crash": { a: { 'idmint_forwards_total{outcome="issued_here"}': lately(4, 0, 500) } },
  'a slow clock': {
    a: { idmint_clock_skew_seconds: steady(-5) },
    fires: { IdmintClockSkew: ["The clock of a is 5s from the store's.", ON_A] },
  },
  'a clock that is one second out': { a: { idmint_clock_skew_seconds: steady(1) } },
  'a node without a worker ID': {
    a: { idmint_fallback_pools: steady(1) },
    fires: { IdmintFallbackInUse: ['a has no worker ID, and would not outlive a ZooKeeper outage.', ON_A] },
  },
  'a short wait for a worker ID': { a: { idmint_fallback_pools: lately(2, 0, 1) } },
  'few worker IDs, while another member takes over the survey': {
    a: free('10x73 stale'),
    b: free(lately(5, '_', 10)),
    fires: { IdmintWorkerIdsLow: ['10% of the worker IDs of p are free.', { pool: 'p' }] },
  },
  'a quarter of the worker IDs free': { a: free(steady(25)) },
  'a keyspace with a month left': {
    a: timeLeft(steady(30 * DAY)),
    fires: {
      IdmintKeyspaceRunningOut: ['Keyspace orders runs out in 30d 0h 0m 0s.', { keyspace: 'orders' }],
    },
  },
  'a keyspace that suddenly has an hour left': {
    a: timeLeft(lately(12, 1_000 * DAY, 3_600)),
    fires: { IdmintKeyspaceAlmostOut: ['Keyspace orders runs out in 1h 0m 0s.', { keyspace: 'orders' }] },
  },
  'a burst that soon passes': { a: timeLeft(lately(5, 1_000 * DAY, 3_600)) },
  'an idle keyspace with few IDs left': {
    a: used('ids', steady(0.99)),
    fires: {
      IdmintIdsAlmostUsedUp: ['Keyspace invoices has used 99% of its IDs.', { keyspace: 'invoices' }],
    },
  },
  'keyspaces at 80% of their limit': {
    a: { idmint_keyspaces: steady(16_000) },
    fires: { IdmintTooManyKeyspaces: ['The cluster has 80% of the keyspaces that it may have.'] },
  },
  'scopes at 80% of their limit, while another member takes over the survey': {
    a: used('scopes', '0.8x73 stale'),
    b: used('scopes', lately(5, '_', 0.8)),
    fires: {
      IdmintScopesAlmostFull: [
        'Keyspace invoices has 80% of the scopes that it may have.',
        { keyspace: 'invoices' },
      ],
    },
  },
  'receipts at 80% of their room': {
    a: used('receipts', steady(0.8)),
    fires: {
      IdmintReceiptsAlmostFull: [
        'The receipts of keyspace invoices fill 80% of their room.',
        { keyspace: 'invoices' },
      ],
    },
  },
  'IDs, scopes and receipts just below 80%': {
    a: { ...used('ids', steady(0.79)), ...used('scopes', steady(0.79)), ...used('receipts', steady(0.79)) },
  },
  'limits that have just been raised': {
    a: { ...used('scopes', lately(1, 0.9, 0.45)), ...used('receipts', lately(1, 0.9, 0.45)) },
  },
  'counters that cannot be read': {
    a: { idmint_keyspaces_unreadable: steady(2) },
    fires: { IdmintKeyspacesUnreadable: ['2 keyspaces cannot be read.'] },
  },
  'a surveyor that is not scraped': {
    a: { idmint_survey_age_seconds: GONE },
    fires: {
      IdmintSurveyStale: ['No node reports worker IDs and time left, so the alerts on them cannot fire.'],
    },
  },
  'a survey that is some minutes old': { a: { idmint_survey_age_seconds: steady(400) } },
  'scrapes without the right monitor': {
    b: { idmint_metrics_withheld: steady(1) },
    fires: {
      IdmintMetricsWithheld: [
        'Prometheus lacks the right monitor, so the alerts on requests and on scrambled keyspaces cannot fire.',
      ],
    },
  },
};

afterAll(cleanUp);

function inputOf(instance: string, series: Series) {
  return Object.entries(series).map(([name, values]) => ({
    series: name.replace(/\{|$/, (brace) => `{job="idmint",instance="${instance}"${brace ? ',' : '}'}`),
    values,
  }));
}

test.each(Object.entries(CASES))('%s fires its alerts and no other', async (_, { a, b, fires = {} }) => {
  const expectations = RULES.map(({ alert, labels: { severity }, annotations: { runbook } }) => {
    const [summary, labels] = fires[alert] ?? [];
    const firing = {
      exp_labels: { job: 'idmint', severity, ...labels },
      exp_annotations: { summary, runbook },
    };
    return { eval_time: '80m', alertname: alert, exp_alerts: summary ? [firing] : [] };
  });
  const input = [...inputOf('a', { ...HEALTHY, ...SURVEY, ...a }), ...inputOf('b', { ...HEALTHY, ...b })];
  const file = join(tempDirectory(), 'case.json');
  const tests = [{ interval: '1m', input_series: input, alert_rule_test: expectations }];
  writeFileSync(file, JSON.stringify({ rule_files: [RULES_FILE], tests }));
  const { code, stderr } = await run(['promtool', 'test', 'rules', file]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});

test('every alert fires in some case', () => {
  const fired = new Set(Object.values(CASES).flatMap(({ fires = {} }) => Object.keys(fires)));
  expect([...fired].sort()).toEqual(RULES.map(({ alert }) => alert).sort());
});
