import type { Client, Metadata, MethodDefinition, ServiceError } from '@grpc/grpc-js';
import { IdmintError } from '../base/errors';
import { AdminService } from '../protocol/admin-services';
import type { AdminServiceDefinition } from '../protocol/generated/idmint/v1/AdminService';
import { errorOfStatus } from '../protocol/statuses';
import { type ConnectionOptions, callUnary, metadataOf, serversOf } from './connection';
import { dial } from './dial';

type Streamed = 'ListKeyspaces' | 'Backup';
type Unary =
  `${'Create' | 'Get' | 'Update' | 'Advance' | 'Detach' | 'Retire'}Keyspace` | 'ApplyKeyspaces' | 'GetStatus';
type RequestOf<Name extends Unary | Streamed> = Parameters<
  AdminServiceDefinition[Name]['requestSerialize']
>[0];
type ResponseOf<Name extends Unary | Streamed> = ReturnType<
  AdminServiceDefinition[Name]['responseDeserialize']
>;

/** Calls `AdminService` on the first of the given servers that can be reached. */
export class AdminClient {
  constructor(
    private readonly options: ConnectionOptions,
    private readonly timeoutMs = 30_000,
  ) {}

  call<Name extends Unary>(name: Name, request: RequestOf<Name>): Promise<ResponseOf<Name>> {
    const { path, requestSerialize, responseDeserialize } = methodOf(name);
    return this.onAnyServer((stub, address, metadata) =>
      callUnary(address, metadata, this.timeoutMs, (...rest) =>
        stub.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, ...rest),
      ),
    );
  }

  /** Resolves with all messages of a server stream. */
  collect<Name extends Streamed>(name: Name): Promise<ResponseOf<Name>[]> {
    const { path, requestSerialize, responseDeserialize } = methodOf(name);
    return this.onAnyServer((stub, address, metadata) =>
      stub
        .makeServerStreamRequest(path, requestSerialize, responseDeserialize, {}, metadata, {
          deadline: Date.now() + this.timeoutMs,
        })
        .toArray()
        .catch((error: ServiceError) => Promise.reject(errorOfStatus(address, error))),
    );
  }

  private async onAnyServer<T>(
    call: (stub: Client, address: string, metadata: Metadata) => Promise<T>,
  ): Promise<T> {
    let failure: unknown;
    for (const address of serversOf(this.options)) {
      const { stub, hangUp } = dial(AdminService, address, this.options.tls);
      try {
        return await call(stub, address, metadataOf(this.options.token));
      } catch (error) {
        if (!(error instanceof IdmintError && error.reason === 'NODE_UNREACHABLE')) throw error;
        failure = error;
      } finally {
        hangUp();
      }
    }
    throw failure;
  }
}

function methodOf<Name extends Unary | Streamed>(name: Name): MethodDefinition<object, ResponseOf<Name>> {
  return AdminService.service[name] as unknown as MethodDefinition<object, ResponseOf<Name>>;
}
