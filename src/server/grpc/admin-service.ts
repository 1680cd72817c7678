import type { handleUnaryCall, ServerUnaryCall } from '@grpc/grpc-js';
import { formatAddress, parseAddress } from '../../base/address';
import { chunks, heartbeats } from '../../base/async';
import { IdmintError } from '../../base/errors';
import { MAX_PAGE_SIZE } from '../../base/limits';
import type { AdminServiceHandlers } from '../../protocol/generated/idmint/v1/AdminService';
import type { AdvanceScopesResponse } from '../../protocol/generated/idmint/v1/AdvanceScopesResponse';
import type { CreateKeyspaceResponse } from '../../protocol/generated/idmint/v1/CreateKeyspaceResponse';
import type { KeyspaceSpec__Output } from '../../protocol/generated/idmint/v1/KeyspaceSpec';
import type { Margins } from '../../recovery/margins';
import { takeBackup } from '../../recovery/take-backup';
import { adminOr, authorize, authorizeStatus, type Caller, mayUse, requireRight } from '../access/access';
import { type Gateway, KEYSPACE_BYTES } from '../gateway';
import { recipientOf, unary } from './calls';
import { paged, piecesOf } from './paged-call';

const KEYSPACES_PER_PAGE = 1_000;
/** What a scope or a ledger entry may take, in a request or in an answer. */
const ROW_BYTES = 1_024;

/** These settings reach beyond the new keyspace: to another keyspace, a database, or other keyspaces' worker IDs. */
const ADMIN_SETTINGS = ['continues', 'counter', 'workers'] as const;

function authorizeCreation(caller: Caller, specs: readonly (KeyspaceSpec__Output | null)[]): void {
  const right = adminOr(caller, 'create');
  for (const spec of specs) {
    authorize(caller, right, spec?.name);
    const setting = right === 'create' && ADMIN_SETTINGS.find((name) => spec?.[name] !== undefined);
    if (setting)
      throw new IdmintError(
        'NOT_ALLOWED',
        `${caller.name} may create keyspaces, but the setting ${setting} needs admin rights`,
      );
    if (spec?.continues !== undefined) authorize(caller, 'admin', spec.continues);
    // An external counter may be any row or key of a database, so naming one needs rights on the whole cluster.
    if (spec?.counter !== undefined) authorize(caller, 'admin');
  }
}

type Handler<Request, Response> = (
  request: Request,
  call: ServerUnaryCall<Request, Response>,
  caller: Caller,
) => Promise<Response>;

export function adminHandlers(gateway: Gateway): AdminServiceHandlers {
  const { node, inspector } = gateway;
  const { admin, scopeAdmin } = node;

  const logChange = (caller: Caller, keyspaces: (string | undefined)[], change?: string): void => {
    if (change)
      node.env.log.info({ keyspaces: keyspaces.filter(Boolean).slice(0, 10), by: caller.name }, change);
  };

  /** A call that needs admin rights on the keyspace that `nameIn` finds in its request, or on all if it finds none. */
  const on = <Request, Response>(
    nameIn: (request: Request) => string | undefined,
    handle: Handler<Request, Response>,
    change?: string,
  ): handleUnaryCall<Request, Response> =>
    unary(gateway, undefined, async (request: Request, caller, call) => {
      authorize(caller, 'admin', nameIn(request));
      const response = await handle(request, call, caller);
      logChange(caller, [nameIn(request)], change);
      return response;
    });

  /** A call that may make the keyspaces that `specsIn` finds in its request. */
  const creating = <Request, Response>(
    specsIn: (request: Request) => (KeyspaceSpec__Output | null)[],
    handle: Handler<Request, Response>,
    change?: string,
  ): handleUnaryCall<Request, Response> =>
    unary(gateway, undefined, async (request: Request, caller, call) => {
      authorizeCreation(caller, specsIn(request));
      const response = await handle(request, call, caller);
      logChange(
        caller,
        specsIn(request).map((spec) => spec?.name),
        change,
      );
      return response;
    });

  const create = async (spec: unknown, dryRun: boolean): Promise<CreateKeyspaceResponse> => {
    const { definition, example } = await admin.create(spec, dryRun);
    return { keyspace: inspector.describe(definition), example };
  };

  return {
    CreateKeyspace: creating(
      ({ spec }) => [spec],
      ({ spec }) => create(spec, false),
      'created a keyspace',
    ),
    PreviewKeyspace: creating(
      ({ spec }) => [spec],
      ({ spec }) => create(spec, true),
    ),
    UpdateKeyspace: on(
      ({ spec }) => spec?.name,
      async ({ spec }) => ({ keyspace: inspector.describe(await admin.update(spec)) }),
      'updated a keyspace',
    ),
    AdvanceKeyspace: on(
      ({ name }) => name,
      // A client of 0.1.0 sends no field for a `past` of 0.
      ({ name, pastId, past = pastId === undefined ? '0' : undefined, assumeStopped }, _, { label }) =>
        admin.advance(name, { past, pastId }, assumeStopped, label).then(() => ({})),
      'advanced a keyspace',
    ),
    AdvanceScopes: (call, reply) =>
      on<typeof call.request, AdvanceScopesResponse>(
        ({ name }) => name,
        async (request, _, { label }) => {
          const advancing = scopeAdmin.advance({ ...request, caller: label });
          return {
            newScopes: await gateway.calls.hold(
              call.getPeer(),
              request.targets.length * ROW_BYTES,
              advancing,
            ),
          };
        },
        call.request.dryRun ? undefined : 'advanced scopes',
      )(call, reply),
    ListScopes: on(
      ({ name }) => name,
      (request, call) =>
        gateway.overview(recipientOf(call), () => scopeAdmin.list(request), MAX_PAGE_SIZE * ROW_BYTES),
    ),
    ListLedger: on(
      ({ name }) => name,
      (request, call) =>
        gateway.overview(recipientOf(call), () => scopeAdmin.ledger(request), MAX_PAGE_SIZE * ROW_BYTES),
    ),
    Upgrade: on(
      () => undefined,
      async ({ forget }) => ({ changed: await node.upgrade.run(forget) }),
      'upgraded the cluster',
    ),
    DetachKeyspace: (call, reply) =>
      on(
        ({ name }: typeof call.request) => name,
        (request) => admin.detach(request, () => call.cancelled),
        call.request.watchOnly ? undefined : 'detached a keyspace',
      )(call, reply),
    RetireKeyspace: on(
      ({ name }) => name,
      ({ name }) => admin.retire(name).then(() => ({})),
      'retired a keyspace',
    ),
    DeleteKeyspace: on(
      ({ name }) => name,
      ({ name }) => admin.delete(name).then(() => ({})),
      'deleted a keyspace',
    ),
    ApplyKeyspaces: creating(
      ({ specs }) => specs,
      ({ specs, dryRun }, call, { rights }) =>
        gateway.calls.hold(
          call.getPeer(),
          specs.length * KEYSPACE_BYTES,
          admin.apply(specs, dryRun, rights.includes('admin')),
        ),
      'compared keyspaces with a declaration',
    ),
    GetKeyspace: on(
      ({ name }) => name,
      async ({ name }) => ({ keyspace: await inspector.keyspace(name) }),
    ),
    GetStatus: unary(gateway, undefined, (_, caller, call) => {
      authorizeStatus(caller);
      return gateway.overview(recipientOf(call), () => inspector.status());
    }),
    ListKeyspaces: paged(
      gateway,
      (caller) => requireRight(caller, 'admin'),
      async function* (caller) {
        // In an outage, the last known list is better than none.
        await node.catalogue.sync().catch(() => undefined);
        const visible = node.catalogue.all().filter(({ settings }) => mayUse(caller, settings.name));
        visible.sort((a, b) => (a.settings.name < b.settings.name ? -1 : 1));
        for (const page of chunks(visible, KEYSPACES_PER_PAGE))
          yield { keyspaces: page.map((entry) => inspector.describe(entry)) };
      },
    ),
    Backup: paged(
      gateway,
      (caller) => authorize(caller, 'admin'),
      async function* (caller, { final }) {
        for await (const { text, warnings = [] } of takeBackup(node, final)) {
          if (warnings.length > 0)
            node.env.log.warn({ warnings: warnings.slice(0, 10) }, 'a backup could not read everything');
          for (const [i, chunk] of piecesOf(text).entries())
            yield { chunk, warnings: i === 0 ? warnings : [] };
        }
        node.env.log.info({ by: caller.name, final }, 'took a backup');
      },
    ),
    DismissMember: on(
      () => undefined,
      async ({ name }, _, caller) => {
        if (!node.attendance)
          throw new IdmintError('INVALID_REQUEST', 'a standalone server has no other members');
        await node.attendance.dismiss(name);
        node.env.log.info({ member: name, by: caller.name }, 'dismissed a missing member');
        return {};
      },
    ),
    GetNode: on(
      () => undefined,
      async () => node.membership.self,
    ),
    Recover: paged(
      gateway,
      (caller) => authorize(caller, 'admin'),
      async function* (caller, { addresses, margin, margins, dryRun, force }) {
        const findings: string[] = [];
        const report = (finding: string): void => {
          findings.push(finding);
          node.env.log.info({ by: caller.name, finding }, 'a recovery is under way');
        };
        const recovering = node.journalAdmin.recover({
          addresses: addresses.map((address) => formatAddress(parseAddress(address))),
          margins: marginsOf(margin, margins),
          dryRun,
          force,
          report,
        });
        for await (const _ of heartbeats(node.env.clock, recovering)) yield { findings: findings.splice(0) };
        yield { findings };
        yield { result: await recovering };
      },
    ),
  };
}

function marginsOf(general: string | undefined, own: Record<string, string>): Margins | undefined {
  const margins = new Map(Object.entries(own).map(([name, margin]) => [name, BigInt(margin)]));
  if (general === undefined && margins.size === 0) return undefined;
  if (general === undefined || [BigInt(general), ...margins.values()].some((margin) => margin < 0n))
    throw new IdmintError(
      'INVALID_REQUEST',
      'give a general margin for the keyspaces that have none of their own; every margin must be 0 or more',
    );
  return { general: BigInt(general), own: margins };
}
