import { Metadata } from '@grpc/grpc-js';
import type { Batch } from '../../base/batch';
import { MAX_WAIT_MS } from '../../base/coalescer';
import type { Clock } from '../../base/environment';
import { IdmintError } from '../../base/errors';
import { callUnary, type UnaryCall } from '../../client/connection';
import { Departures } from '../../client/departures';
import { dial } from '../../client/dial';
import { Link } from '../../client/link';
import { messagesOf } from '../../client/server-stream';
import type { Member, Membership } from '../../cluster/membership';
import { entriesOf, type JournalEntry, type KnownNode } from '../../marks/journal/entries';
import type { Testimony } from '../../marks/witness';
import type { WriteFence } from '../../marks/write-fence';
import type { Report, Reporters } from '../../monitoring/report';
import type { CurrentRequest } from '../../node/call-checks';
import type { Peers, ScopesAdvance } from '../../node/peers';
import { PeerService } from '../../protocol/admin-services';
import type { CallRequest } from '../../protocol/exchange-messages';
import type { AdvanceResponse__Output } from '../../protocol/generated/idmint/v1/AdvanceResponse';
import type { CurrentResponse__Output } from '../../protocol/generated/idmint/v1/CurrentResponse';
import type { GreetResponse__Output } from '../../protocol/generated/idmint/v1/GreetResponse';
import type { PeerServiceClient } from '../../protocol/generated/idmint/v1/PeerService';
import type { ReportResponse__Output } from '../../protocol/generated/idmint/v1/ReportResponse';
import type { SurveyResponse__Output } from '../../protocol/generated/idmint/v1/SurveyResponse';
import type { SyncResponse__Output } from '../../protocol/generated/idmint/v1/SyncResponse';
import { PEER_HEADER } from '../../protocol/headers';
import type { Survey } from '../../recovery/evidence';
import type { Certificates } from '../access/tls';

const CALL_TIMEOUT_MS = 2_000;
/** A node waits this long for a silent member before it reserves. */
const GREETING_TIMEOUT_MS = 1_000;
/** After a restore, a node may first have to compare its whole journal with the store. */
const RECOVERY_TIMEOUT_MS = 60_000;
const ADVANCE_TIMEOUT_MS = 15_000;

export class GrpcPeers implements Peers, Reporters {
  /** The key is the member's process, so that a restarted node starts with no recorded failures. */
  private readonly links = new Map<string, Link>();
  private readonly departures = new Departures();

  constructor(
    private readonly clock: Clock,
    private readonly membership: Membership,
    private readonly fence: WriteFence,
    private readonly certificates: Certificates | undefined,
  ) {
    membership.onChange(() => this.dropLeavers());
  }

  reachable(member: Member): boolean {
    const link = this.linkTo(member);
    if (link.state === 'down') link.probe();
    return link.state !== 'down';
  }

  issue(member: Member, request: CallRequest): Promise<Batch> {
    const { keyspace, form, count, shardKey, scope, idempotencyKey, date, caller } = request;
    return new Promise((resolve, refuse) =>
      this.linkTo(member).send({
        keyspace,
        form,
        count,
        shardKey,
        scope,
        idempotencyKey,
        date,
        caller,
        settled: false,
        strict: true,
        alone: false,
        answer: (cursor) => resolve(cursor.take(count)),
        refuse,
      }),
    );
  }

  async current(member: Member, request: CurrentRequest): Promise<Batch | undefined> {
    const { id, textId } = await this.linkTo(member).unary<CurrentResponse__Output>(
      (stub) =>
        (...rest) =>
          stub.current(request, ...rest),
    );
    if (textId !== undefined) return { shape: 'texts', ids: [textId] };
    return id === undefined ? undefined : { shape: 'numbers', ids: BigInt64Array.of(BigInt(id)) };
  }

  async advanceScopes(member: Member, request: ScopesAdvance): Promise<number> {
    const { newScopes } = await this.call<AdvanceResponse__Output>(
      member,
      (stub) =>
        (...rest) =>
          stub.advance({ ...request, targets: [...request.targets] }, ...rest),
      ADVANCE_TIMEOUT_MS,
    );
    return newScopes;
  }

  async sync(member: Member, advanced?: string): Promise<string> {
    return (
      await this.call<SyncResponse__Output>(
        member,
        (stub) =>
          (...rest) =>
            stub.sync({ advanced }, ...rest),
      )
    ).nodeId;
  }

  async report(member: Member, keyspace?: string): Promise<Report> {
    return (await this.call<ReportResponse__Output>(
      member,
      (stub) =>
        (...rest) =>
          stub.report({ keyspace }, ...rest),
    )) as Report;
  }

  async greet(member: Member, node: KnownNode): Promise<Testimony | undefined> {
    const response = await this.call<GreetResponse__Output>(
      member,
      (stub) =>
        (...rest) =>
          stub.greet({ node }, ...rest),
      GREETING_TIMEOUT_MS,
    );
    return response.node ?? undefined;
  }

  survey(address: string): Promise<Survey> {
    return this.call<SurveyResponse__Output>(
      { address },
      (stub) =>
        (...rest) =>
          stub.survey({}, ...rest),
      RECOVERY_TIMEOUT_MS,
    );
  }

  async *readJournal(address: string): AsyncGenerator<JournalEntry[]> {
    const { stub, hangUp } = dial(PeerService, address, this.certificates?.asClient);
    const pieces: Buffer[] = [];
    try {
      for await (const { chunk, endsLine } of messagesOf(
        address,
        RECOVERY_TIMEOUT_MS,
        stub.readJournal({}, this.metadata()),
      )) {
        pieces.push(chunk);
        if (endsLine) yield entriesOf(Buffer.concat(pieces.splice(0)).toString()) ?? [{ type: 'damage' }];
      }
    } finally {
      hangUp();
    }
  }

  /**
   * Each call opens its own connection: these calls are rare, and a cluster may have too many nodes
   * to stay connected to each.
   */
  private call<Response>(
    { address }: Pick<Member, 'address'>,
    call: (stub: PeerServiceClient) => UnaryCall<Response>,
    timeoutMs = CALL_TIMEOUT_MS,
  ): Promise<Response> {
    const { stub, hangUp } = dial(PeerService, address, this.certificates?.asClient);
    return callUnary(address, this.metadata(), timeoutMs, call(stub)).finally(hangUp);
  }

  /** Carries the cluster's secret, which a node of another cluster refuses. */
  private readonly metadata = (): Metadata => {
    const metadata = new Metadata();
    metadata.set(PEER_HEADER, this.fence.cluster.record.peerSecret);
    return metadata;
  };

  private linkTo({ instance, address }: Member): Link {
    let link = this.links.get(instance);
    if (!link) {
      link = new Link(address, {
        departures: this.departures,
        tls: () => this.certificates?.asClient,
        metadata: this.metadata,
        topology: () => undefined,
      });
      this.links.set(instance, link);
    }
    return link;
  }

  private dropLeavers(): void {
    const { clock, membership } = this;
    const present = new Set(membership.ring.members.map(({ instance }) => instance));
    for (const [instance, link] of this.links) {
      if (present.has(instance)) continue;
      this.links.delete(instance);
      // A node that leaves cleanly still answers the calls that it has received.
      clock.after(MAX_WAIT_MS, () =>
        link.disconnect(new IdmintError('NODE_UNREACHABLE', `${link.address} has left the cluster`)),
      );
    }
  }
}
