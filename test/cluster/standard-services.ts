import { dirname, join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { protoPath } from 'grpc-health-check';
import { onCleanUp } from '../support/process';

function connect(address: string, file: string, service: string) {
  const definition = loadSync(file, { enums: String })[service] as grpc.ServiceDefinition;
  const stub = new (grpc.makeClientConstructor(definition, service))(
    address,
    grpc.credentials.createInsecure(),
  );
  onCleanUp(() => stub.close());
  return stub;
}

export const healthStub = (address: string) => connect(address, protoPath, 'grpc.health.v1.Health');

/** Asks the reflection service one question. */
export async function reflect(address: string, request: object, version = 'v1') {
  const protos = join(dirname(require.resolve('@grpc/reflection')), '../proto');
  const file = join(protos, `grpc/reflection/${version}/reflection.proto`);
  const call = connect(address, file, `grpc.reflection.${version}.ServerReflection`).ServerReflectionInfo();
  call.end(request);
  const [answer] = await call.toArray();
  return answer;
}
