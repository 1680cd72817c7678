import { join } from 'node:path';
import { loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync, type PackageDefinition } from '@grpc/proto-loader';
import type { ProtoGrpcType } from './generated/id_service';

export const DEFAULT_PORT = 7070;
export const PROTO_DIRECTORY = join(__dirname, '../../proto');

/** The defaults must match the options that `npm run generate` gives the type generator. */
export function loadProtos(files: string[]): PackageDefinition {
  return loadSync(
    files.map((file) => `idmint/v1/${file}.proto`),
    { includeDirs: [PROTO_DIRECTORY], longs: String, enums: String, defaults: true },
  );
}

export const { IdService } = (loadPackageDefinition(loadProtos(['id_service'])) as unknown as ProtoGrpcType)
  .idmint.v1;
