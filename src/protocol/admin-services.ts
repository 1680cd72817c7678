import { loadPackageDefinition } from '@grpc/grpc-js';
import type { ProtoGrpcType } from './generated/peer_service';
import { loadProtos } from './id-service';

const packageDefinition = loadProtos(['admin_service', 'peer_service']);

export const { AdminService, PeerService } = (
  loadPackageDefinition(packageDefinition) as unknown as ProtoGrpcType
).idmint.v1;
