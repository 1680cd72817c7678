import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv2020 } from 'ajv/dist/2020';
import { parse } from 'yaml';
import { KINDS } from '../../dist/formats/keyspace-spec';
import { clusterRecord, readCluster } from '../../dist/marks/cluster-record';
import { PATHS } from '../../dist/store/paths';
import { put } from '../../dist/store/records';
import { ADMIN, ADMIN_ENTRY, fileWith, tokensFile } from '../server/fixtures';
import { directStore } from '../support/direct-store';
import { type NodeProcess, startCluster, startNode } from '../support/nodes';
import { cleanUp, ROOT } from '../support/process';
import { eventually } from '../support/wait';

const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');
const FILE = parse(read('proto/openapi.yaml'));

/** Follows each reference, and closes each object, so that a field that the file lacks is noticed. */
function resolved(value) {
  if (Array.isArray(value)) return value.map(resolved);
  if (typeof value !== 'object' || value === null) return value;
  if (value.$ref)
    return resolved(
      value.$ref
        .split('/')
        .slice(1)
        .reduce((at, key) => at[key], FILE),
    );
  const entries = Object.entries(value).map(([key, item]) => [key, resolved(item)]);
  return { ...Object.fromEntries(entries), ...(value.type === 'object' && { additionalProperties: false }) };
}

const OPERATIONS = Object.fromEntries(
  Object.entries(resolved(FILE.paths)).flatMap(([path, verbs]) =>
    Object.entries(verbs).map(([verb, operation]) => [operation.operationId, { path, verb, ...operation }]),
  ),
);
const ID_OPERATIONS = ['next', 'current', 'decode'];
const ajv = new Ajv2020({ allowUnionTypes: true, validateFormats: false });
const MONITOR = 'monitor-token-0123456789';
const KEYSPACES = [
  { name: 'users', kind: 'sequence', max: 2 },
  {
    name: 'invoices',
    kind: 'code',
    template: '{scope}/{time:yyyy}-{shard:2}-{counter:4}',
    scoped: true,
    maxScopes: 1,
  },
  { name: 'events', kind: 'snowflake', layout: 'time:41,datacenter:5,worker:5,sequence:12', datacenter: 3 },
  { name: 'uuids', kind: 'uuid' },
];

let node: NodeProcess;
let connectString: string;
/** The responses and parameters of the file that the tests have seen at work. */
const seen = new Set<string>();

beforeAll(async () => {
  ({ connectString } = await startCluster({ size: 0 }));
  const tokens = tokensFile(ADMIN_ENTRY, { name: 'monitor', token: MONITOR, rights: ['monitor'] });
  const args = ['--tokens', tokens, '--keyspaces', fileWith(JSON.stringify(KEYSPACES))];
  node = await startNode({ zookeeper: connectString, args });
});
afterAll(cleanUp);

/** Makes a request from the file alone, and checks the answer against the file. */
async function call(name: string, status: number, values = {}, authorization = `Bearer ${ADMIN}`) {
  const { verb, parameters = [], responses } = OPERATIONS[name];
  let { path } = OPERATIONS[name];
  const query = new URLSearchParams();
  const headers = { authorization };
  for (const [key, value] of Object.entries<string>(values)) {
    const parameter = parameters.find((each) => each.name === key);
    if (parameter.in === 'path') path = path.replace(`{${key}}`, encodeURIComponent(value));
    else if (parameter.in === 'query') query.set(key, value);
    else headers[key] = value;
    if (status !== 200) continue;
    expect({ key, fits: ajv.validate(parameter.schema, value) }).toEqual({ key, fits: true });
    seen.add(`${name} ${key}`);
  }
  const answer = await node.http(`${path}?${query}`, { method: verb, headers });
  const [type] = answer.headers.get('content-type').split(';');
  const body = await (type === 'application/json' ? answer.json() : answer.text());
  expect({ status: answer.status, body }).toMatchObject({ status });
  const { content, headers: promised = {} } = responses[status];
  expect(ajv.validate(content[type].schema, body) || ajv.errorsText()).toBe(true);
  expect(
    Object.keys(promised).filter((header) => promised[header].required && !answer.headers.has(header)),
  ).toEqual([]);
  expect(answer.headers.get('cache-control')).toBe('no-store');
  seen.add(`${name} ${status} ${type}`);
  return body;
}

test('the file has the routes, verbs and query parameters that the server has', async () => {
  const routes = [...read('docs/clients.md').matchAll(/^\| `(GET|POST) (\/v1\/\S+)`/gm)].map(
    ([, verb, path]) => `${verb} ${path.replace('NAME', '{keyspace}').replace('ID', '{id}')}`,
  );
  expect(Object.values(OPERATIONS).map(({ verb, path }) => `${verb.toUpperCase()} ${path}`)).toEqual([
    ...routes,
    'GET /healthz',
    'GET /readyz',
  ]);
  for (const [name, { path, verb, parameters }] of Object.entries(OPERATIONS)) {
    const url = path.replace(/\{\w+\}/g, 'users');
    expect((await node.http(url, { method: 'DELETE' })).headers.get('allow')).toBe(verb.toUpperCase());
    if (!ID_OPERATIONS.includes(name)) continue;
    // The refusal of an unknown parameter lists the known ones.
    const answer = await node.http(`${url}?unknown=1`, {
      method: verb,
      headers: { authorization: `Bearer ${ADMIN}` },
    });
    expect((await answer.json()).error.message.split('the parameters are ')[1].split(', ').sort()).toEqual(
      parameters.flatMap((each) => (each.in === 'query' ? each.name : [])).sort(),
    );
  }
});

test('every response, parameter and decoded field in the file is one that the server really has', async () => {
  const date = new Date().toISOString().slice(0, 10);
  const invoice = { keyspace: 'invoices', scope: 'acme', shard_key: '7', date };
  const keyed = { ...invoice, 'Idempotency-Key': '"draft-1"' };
  expect(await call('current', 200, invoice)).toEqual({ id: null });
  const { ids } = await call('next', 200, keyed);
  expect(await call('next', 200, { ...keyed, format: 'text' })).toBe(`${ids[0]}\n`);
  expect(await call('current', 200, { ...invoice, format: 'text' })).toBe(`${ids[0]}\n`);
  await call('next', 422, { ...keyed, count: 2 });
  await call('next', 429, { ...invoice, scope: 'another' });

  const decoded = [await call('decode', 200, { keyspace: 'invoices', id: ids[0] })];
  for (const keyspace of ['users', 'events', 'uuids']) {
    const [id] = (await call('next', 200, { keyspace, count: 2 }, `Basic ${btoa(`any:${ADMIN}`)}`)).ids;
    decoded.push(await call('decode', 200, { keyspace, id }));
    await call('decode', 200, { keyspace, id, format: 'text' });
  }
  const { properties } = FILE.components.schemas.DecodedId;
  expect(new Set(decoded.flatMap(Object.keys))).toEqual(new Set(Object.keys(properties)));
  expect(properties.kind.enum).toEqual(KINDS);
  await call('next', 409, { keyspace: 'users' });

  const { maximum } = OPERATIONS.next.parameters.find(({ name }) => name === 'count').schema;
  await call('next', 200, { keyspace: 'default', count: maximum });
  await call('next', 400, { keyspace: 'default', count: maximum + 1 });

  const valuesOf = (name: string, keyspace = 'users') => ({
    keyspace,
    ...(name === 'decode' && { id: '1' }),
  });
  for (const name of ID_OPERATIONS) {
    await call(name, 400, { ...valuesOf(name), format: 'xml' });
    await call(name, 401, valuesOf(name), 'Bearer unknown');
    await call(name, 403, valuesOf(name), `Bearer ${MONITOR}`);
    await call(name, 404, valuesOf(name, 'nowhere'));
  }
  await call('health', 200, {}, '');
  await call('readiness', 200, {}, '');

  const store = await directStore(connectString);
  const { clusterId, record, version } = await readCluster(store);
  await store.commit([
    put(clusterRecord, PATHS.cluster(clusterId), { ...record, frozen: 'by a test' }, version),
  ]);
  await eventually(() => call('readiness', 503));
  for (const name of ID_OPERATIONS) await call(name, 503, valuesOf(name, 'nowhere'));

  const described = Object.entries(OPERATIONS).flatMap(([name, { parameters = [], responses }]) => [
    ...parameters.map((parameter) => `${name} ${parameter.name}`),
    ...Object.entries(responses).flatMap(([status, { content }]) =>
      status === 'default' ? [] : Object.keys(content).map((type) => `${name} ${status} ${type}`),
    ),
  ]);
  expect(seen).toEqual(new Set(described));
});

test('the file lists every code of an error', () => {
  const codes = [...read('src/base/errors.ts').matchAll(/^ {2}[A-Z_]+: '(\w+)'/gm)].map(([, code]) => code);
  expect(new Set(FILE.components.schemas.Failure.properties.error.properties.code.enum)).toEqual(
    new Set(codes),
  );
});
