import type { Server } from '@grpc/grpc-js';
import { loadSync, type MessageTypeDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { protoPath as healthProtoPath } from 'grpc-health-check';
import { util } from 'protobufjs';
import { FileDescriptorProto, type IFileDescriptorProto } from 'protobufjs/ext/descriptor';
import { PROTO_DIRECTORY } from '../../protocol/id-service';

const FILES = ['id', 'admin', 'peer'].map((name) => `idmint/v1/${name}_service.proto`);

/** Describes the services to tools such as grpcurl. */
export function addReflection(server: Server): void {
  // These are loaded separately from the handlers' definitions, whose field names are in camel case.
  const definitions = loadSync([...FILES, healthProtoPath], {
    includeDirs: [PROTO_DIRECTORY],
    keepCase: true,
  });
  // Every message carries the descriptors of all files.
  const any = definitions['idmint.v1.NextRequest'] as MessageTypeDefinition<object, object>;
  const fileDescriptorProtos = any.fileDescriptorProtos.map(asFromProtoc);
  new ReflectionService({ all: { ...any, fileDescriptorProtos } }).addToServer(server);
}

/** Adds what protobufjs leaves out of a file's descriptor. */
function asFromProtoc(bytes: Buffer): Buffer {
  const file = FileDescriptorProto.decode(bytes) as IFileDescriptorProto;
  for (const { nestedType = [], field: fields = [] } of file.messageType ?? []) {
    for (const field of fields) field.jsonName = util.camelCase(field.name ?? '');
    // Strict tools refuse the whole file unless the name of a map's message ends in "Entry".
    for (const entry of nestedType) {
      if (!entry.options?.mapEntry || entry.name?.endsWith('Entry')) continue;
      for (const field of fields) if (field.typeName === entry.name) field.typeName += 'Entry';
      entry.name += 'Entry';
    }
  }
  return Buffer.from(FileDescriptorProto.encode(file).finish());
}
