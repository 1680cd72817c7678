import { loadPackageDefinition } from '@grpc/grpc-js';
import type { ProtoGrpcType } from '../../client/generated/peer_service';
import { loadProtos } from '../../client/protocol';

const packageDefinition = loadProtos(['id_service', 'admin_service', 'peer_service']);

export const { AdminService, PeerService } = (
  loadPackageDefinition(packageDefinition) as unknown as ProtoGrpcType
).idmint.v1;
