import type { Client, Metadata, MethodDefinition } from '@grpc/grpc-js';
import { IdmintError } from '../base/errors';
import { AdminService } from '../protocol/admin-services';
import type { AdminServiceDefinition } from '../protocol/generated/idmint/v1/AdminService';
import { type ConnectionOptions, callUnary, metadataOf, serversOf } from './connection';
import { dial } from './dial';
import { messagesOf } from './server-stream';

type Streamed = 'ListKeyspaces' | 'Backup' | 'Recover';
type Unary =
  | `${'Create' | 'Preview' | 'Get' | 'Update' | 'Advance' | 'Detach' | 'Retire' | 'Delete'}Keyspace`
  | 'ApplyKeyspaces'
  | 'AdvanceScopes'
  | 'ListScopes'
  | 'ListLedger'
  | 'GetStatus'
  | 'DismissMember'
  | 'GetNode'
  | 'Upgrade';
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
  async collect<Name extends Streamed>(name: Name): Promise<ResponseOf<Name>[]> {
    const messages: ResponseOf<Name>[] = [];
    await this.read(name, (message) => messages.push(message));
    return messages;
  }

  /** Hands over the messages of a server stream, one at a time. The timeout is for each message, not for them all. */
  read<Name extends Streamed>(
    name: Name,
    take: (message: ResponseOf<Name>) => unknown,
    request?: RequestOf<Name>,
  ): Promise<void> {
    const { path, requestSerialize, responseDeserialize } = methodOf(name);
    let begun = false;
    const readFrom = async (stub: Client, address: string, metadata: Metadata): Promise<void> => {
      const stream = stub.makeServerStreamRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request ?? {},
        metadata,
      );
      for await (const message of messagesOf(address, this.timeoutMs, stream)) {
        begun = true;
        await take(message);
      }
    };
    return this.onAnyServer(readFrom, () => !begun);
  }

  private async onAnyServer<T>(
    call: (stub: Client, address: string, metadata: Metadata) => Promise<T>,
    mayRepeat: () => boolean = () => true,
  ): Promise<T> {
    let failure: unknown;
    for (const address of serversOf(this.options)) {
      const { stub, hangUp } = dial(AdminService, address, this.options.tls);
      try {
        return await call(stub, address, metadataOf(this.options.token));
      } catch (error) {
        if (!(error instanceof IdmintError && error.reason === 'NODE_UNREACHABLE' && mayRepeat()))
          throw error;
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
