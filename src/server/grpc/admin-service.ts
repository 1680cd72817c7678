import type { handleServerStreamingCall, handleUnaryCall, ServerUnaryCall } from '@grpc/grpc-js';
import { chunks } from '../../base/async';
import type { AdminServiceHandlers } from '../../protocol/generated/idmint/v1/AdminService';
import type { KeyspaceSpec__Output } from '../../protocol/generated/idmint/v1/KeyspaceSpec';
import { takeBackup } from '../../recovery/take-backup';
import { authorize, type Caller, mayUse, requireRight } from '../access/access';
import { type Gateway, KEYSPACE_BYTES } from '../gateway';
import { callerOf, recipientOf, statusOf, unary } from './calls';

const KEYSPACES_PER_PAGE = 1_000;
const BACKUP_CHUNK_BYTES = 2 ** 20;

function paged<Request, Response>(
  gateway: Gateway,
  check: (caller: Caller) => void,
  pages: (caller: Caller) => Promise<Response[]>,
): handleServerStreamingCall<Request, Response> {
  return (call) =>
    gateway.run(
      undefined,
      () => call.getPeer(),
      () => {
        const caller = callerOf(gateway, call);
        check(caller);
        return gateway.overview(recipientOf(call), () => pages(caller));
      },
      (error, all) => {
        if (error) {
          call.emit('error', statusOf(error));
          return;
        }
        for (const page of all) call.write(page);
        call.end();
      },
    );
}

/**
 * The keyspaces that a spec needs rights on; `undefined` means the whole cluster.
 * An external counter may be any row or key of a database, so naming one needs rights on the whole cluster.
 */
function concerned(spec: KeyspaceSpec__Output | null): (string | undefined)[] {
  return spec?.counter === undefined ? [spec?.name] : [spec.name, undefined];
}

export function adminHandlers(gateway: Gateway): AdminServiceHandlers {
  const { node, inspector } = gateway;
  const { admin } = node;

  /** A call that needs admin rights on the keyspaces that `names` finds in its request. */
  const on = <Request, Response>(
    names: (request: Request) => (string | undefined)[],
    handle: (request: Request, call: ServerUnaryCall<Request, Response>) => Promise<Response>,
    change?: string,
  ): handleUnaryCall<Request, Response> =>
    unary(gateway, undefined, async (request: Request, caller, call) => {
      const keyspaces = names(request);
      requireRight(caller, 'admin');
      for (const name of keyspaces) authorize(caller, 'admin', name);
      const response = await handle(request, call);
      if (change)
        node.env.log.info({ keyspaces: keyspaces.filter(Boolean).slice(0, 10), by: caller.name }, change);
      return response;
    });

  return {
    CreateKeyspace: on(
      ({ spec }) => concerned(spec),
      async ({ spec }) => ({ keyspace: inspector.describe(await admin.create(spec)) }),
      'created a keyspace',
    ),
    UpdateKeyspace: on(
      ({ spec }) => [spec?.name],
      async ({ spec }) => ({ keyspace: inspector.describe(await admin.update(spec)) }),
      'updated a keyspace',
    ),
    AdvanceKeyspace: on(
      ({ name }) => [name],
      ({ name, past, assumeStopped }) => admin.advance(name, past, assumeStopped).then(() => ({})),
      'advanced a keyspace',
    ),
    DetachKeyspace: (call, reply) =>
      on(
        ({ name }: typeof call.request) => [name],
        (request) => admin.detach(request, () => call.cancelled),
        call.request.watchOnly ? undefined : 'detached a keyspace',
      )(call, reply),
    RetireKeyspace: on(
      ({ name }) => [name],
      ({ name }) => admin.retire(name).then(() => ({})),
      'retired a keyspace',
    ),
    ApplyKeyspaces: on(
      ({ specs }) => specs.flatMap(concerned),
      ({ specs, dryRun }, call) =>
        gateway.calls.hold(call.getPeer(), specs.length * KEYSPACE_BYTES, admin.apply(specs, dryRun)),
      'compared keyspaces with a declaration',
    ),
    GetKeyspace: on(
      ({ name }) => [name],
      async ({ name }) => ({ keyspace: await inspector.keyspace(name) }),
    ),
    GetStatus: on(
      () => [undefined],
      (_, call) => gateway.overview(recipientOf(call), () => inspector.status()),
    ),
    ListKeyspaces: paged(
      gateway,
      (caller) => requireRight(caller, 'admin'),
      async (caller) => {
        // In an outage, the last known list is better than none.
        await node.catalogue.sync().catch(() => undefined);
        const visible = node.catalogue.all().filter(({ settings }) => mayUse(caller, settings.name));
        visible.sort((a, b) => (a.settings.name < b.settings.name ? -1 : 1));
        return chunks(visible, KEYSPACES_PER_PAGE).map((page) => ({
          keyspaces: page.map((entry) => inspector.describe(entry)),
        }));
      },
    ),
    Backup: paged(
      gateway,
      (caller) => authorize(caller, 'admin'),
      async (caller) => {
        const { text, warnings } = await takeBackup(node);
        const bytes = Buffer.from(text);
        if (warnings.length > 0)
          node.env.log.warn({ warnings: warnings.slice(0, 10) }, 'a backup could not read everything');
        node.env.log.info({ by: caller.name }, 'took a backup');
        return Array.from({ length: Math.ceil(bytes.length / BACKUP_CHUNK_BYTES) }, (_, i) => ({
          chunk: bytes.subarray(i * BACKUP_CHUNK_BYTES, (i + 1) * BACKUP_CHUNK_BYTES),
        }));
      },
    ),
  };
}
