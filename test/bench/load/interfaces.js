const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { text } = require('node:stream/consumers');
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

  return {
    unary: (keyspace, count) =>
      new Promise((resolve, reject) => {
        stub.Next({ keyspace, count }, metadata(), (error, answer) =>
          error ? reject(error) : resolve(idsOf(answer)),
        );
      }),
    stream: (keyspace, count) =>
      new Promise((resolve) => {
        pending.set(++lastId, resolve);
        stream.write({ keyspace, count, requestId: lastId });
      }),
    client: (keyspace, count, isText) =>
      isText ? client.nextManyText(keyspace, count) : client.nextMany(keyspace, count),
    async http(keyspace, count) {
      const url = `http${ca ? 's' : ''}://${http}/v1/keyspaces/${keyspace}/ids?count=${count}`;
      const [response] = await once(web.request(url, { method: 'POST', agent, headers }).end(), 'response');
      return JSON.parse(await text(response)).ids;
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
};
