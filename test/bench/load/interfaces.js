const { spawn } = require('node:child_process');
const { randomUUID } = require('node:crypto');
const { once } = require('node:events');
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { text } = require('node:stream/consumers');
const { promisify } = require('node:util');
const grpc = require('@grpc/grpc-js');
const { loadSync } = require('@grpc/proto-loader');
const { IdmintClient } = require('../../../dist/client');
const { closedLoop } = require('./closed-loop');

const ROOT = join(__dirname, '../../..');

/** Each way to ask for IDs, as a function that resolves with the list of them. */
function connectAll({ server, http, token, caFile }) {
  const ca = caFile && readFileSync(caFile);
  const definition = loadSync('idmint/v1/id_service.proto', {
    includeDirs: [join(ROOT, 'proto')],
    longs: BigInt,
    arrays: true,
  });
  const Stub = grpc.makeClientConstructor(definition['idmint.v1.IdService']);
  const stub = new Stub(server, ca ? grpc.credentials.createSsl(ca) : grpc.credentials.createInsecure());
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const metadata = () => grpc.Metadata.fromHttp2Headers(headers);
  const idsOf = ({ ids, textIds }) => (ids.length > 0 ? ids : textIds);
  const client = new IdmintClient({ servers: [server], token, tls: ca && { ca } });
  const web = require(ca ? 'node:https' : 'node:http');
  const agent = new web.Agent({ keepAlive: true, ca });

  const pending = new Map();
  let lastId = 0;
  const stream = stub.Stream(metadata()).on('data', (answer) => {
    if (answer.refusal) throw new Error(answer.refusal.message);
    pending.get(answer.requestId)(idsOf(answer));
    pending.delete(answer.requestId);
  });

  const overHttp = async (method, path, more) => {
    const url = `http${ca ? 's' : ''}://${http}/v1/keyspaces/${path}`;
    const request = web.request(url, { method, agent, headers: { ...headers, ...more } });
    const [response] = await once(request.end(), 'response');
    return JSON.parse(await text(response));
  };
  const askCurrent = promisify(stub.Current.bind(stub));

  return {
    /** These resolve with the one ID. */
    current: {
      unary: async (keyspace, scope) => (await askCurrent({ keyspace, scope }, metadata())).id,
      client: (keyspace, scope) => client.current(keyspace, { scope }),
      http: async (keyspace, scope) => (await overHttp('GET', `${keyspace}/current?scope=${scope}`)).id,
    },
    unary: (keyspace, count, _, labels) =>
      new Promise((resolve, reject) => {
        stub.Next({ keyspace, count, ...labels }, metadata(), (error, answer) =>
          error ? reject(error) : resolve(idsOf(answer)),
        );
      }),
    stream: (keyspace, count) =>
      new Promise((resolve) => {
        pending.set(++lastId, resolve);
        stream.write({ keyspace, count, requestId: lastId });
      }),
    client: (keyspace, count, isText, labels) =>
      isText ? client.nextManyText(keyspace, count, labels) : client.nextMany(keyspace, count, labels),
    async http(keyspace, count, _, { scope, idempotencyKey } = {}) {
      const path = `${keyspace}/ids?count=${count}${scope ? `&scope=${scope}` : ''}`;
      return (await overHttp('POST', path, idempotencyKey && { 'idempotency-key': `"${idempotencyKey}"` }))
        .ids;
    },
    async cli(keyspace, count) {
      const flags = ['--server', server, ...(token ? ['--token', token, '--ca', caFile] : [])];
      const child = spawn(process.execPath, [
        join(ROOT, 'dist/cli/main.js'),
        'next',
        keyspace,
        '-n',
        `${count}`,
        ...flags,
      ]);
      return (await text(child.stdout)).trimEnd().split('\n');
    },
  };
}

module.exports = {
  /** Each request names an interface, the keyspaces to go round, a count and a number of callers. */
  async interfaces(settings) {
    const all = connectAll(settings);
    return async ({ via, keyspaces, count, isText, ...loop }) => {
      let turn = 0;
      let last;
      const call = () => all[via](keyspaces[turn++ % keyspaces.length], count, isText);
      const result = await closedLoop({ timedOneIn: 1, ...loop }, call, (ids) => {
        if (ids.length !== count) throw new Error(`${via} gave ${ids.length} IDs, not ${count}`);
        last = ids;
        return count;
      });
      if (new Set(last).size !== count) throw new Error(`${via} repeated an ID`);
      return result;
    };
  },

  /** One caller in one scope, who draws with or without a key, or asks for the current number. */
  async oneScope(settings) {
    const all = connectAll(settings);
    const scope = 'acme';
    return ({ via, keyspace, keyed, current, seconds }) => {
      const draw = async () =>
        (await all[via](keyspace, 1, false, { scope, idempotencyKey: keyed ? randomUUID() : undefined }))[0];
      const call = current ? () => all.current[via](keyspace, scope) : draw;
      let last = 0;
      return closedLoop({ callers: 1, seconds, timedOneIn: 1 }, call, (id) => {
        if (!(Number(id) > last)) throw new Error(`${via} gave ${id} after ${last}`);
        if (!current) last = Number(id);
        return 1;
      });
    };
  },
};
