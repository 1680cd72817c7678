// The least that a grpc-js or a node:http server can do: the ceiling for one call of idmint's.
const { createServer } = require('node:http');
const { Server, ServerCredentials } = require('@grpc/grpc-js');
const { IdService } = require('../../dist/protocol/id-service');

const [grpcPort, httpPort] = process.argv.slice(2).map(Number);

const server = new Server({ 'grpc.enable_channelz': 0 });
server.addService(IdService.service, {
  Next: (_, answer) => answer(null, {}),
  Stream: (call) => call.on('data', () => call.write({})),
});
server.bindAsync(`127.0.0.1:${grpcPort}`, ServerCredentials.createInsecure(), () => {
  createServer((_, response) => response.end()).listen(httpPort, '127.0.0.1', () => console.log('serving'));
});
