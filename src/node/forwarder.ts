import type { Batch } from '../base/batch';
import type { Environment } from '../base/environment';
import { type ErrorCode, type ErrorReason, type IdmintError, toIdmintError } from '../base/errors';
import type { Member, Membership } from '../cluster/membership';
import type { CallForm } from '../protocol/exchange-messages';
import type { Store } from '../store/store';
import type { CallOptions, OpenKeyspace } from './open-keyspace';
import type { Peers } from './peers';

/** These codes mean that the request itself is refused. Any node would give the same answer. */
const FINAL: readonly ErrorCode[] = ['INVALID_ARGUMENT', 'OUT_OF_RANGE', 'FAILED_PRECONDITION', 'DATA_LOSS'];
const FINAL_REASONS: readonly ErrorReason[] = ['TOO_MANY_SCOPES', 'RECEIPTS_FULL'];
/** An owner that stops cleanly fails calls only for a moment, which is not worth a warning. */
const WARN_AFTER_MS = 2_000;
const WARN_EVERY_MS = 60_000;

interface Trouble {
  cause: string;
  warnAtMs: number;
  warned: boolean;
}

export interface ForwarderParts {
  readonly env: Environment;
  readonly store: Pick<Store, 'session'>;
  readonly membership: Membership;
  readonly peers: Peers;
}

/** Takes calls one hop to an owner. If no owner answers, this node issues the IDs: still unique, but out of order. */
export class Forwarder {
  readonly outcomes = { answered: 0, issued_here: 0 };
  /** The owners whose last answer was a failure. */
  private readonly troubles = new WeakMap<Member, Trouble>();

  constructor(private readonly parts: ForwarderParts) {}

  async take(
    keyspace: OpenKeyspace,
    count: number,
    shard: number | undefined,
    options: CallOptions,
  ): Promise<Batch> {
    const owner = this.pickOwner(keyspace);
    if (owner) {
      try {
        const batch = await this.parts.peers.issue(owner, {
          keyspace: keyspace.definition.settings.name,
          count,
          shardKey: shard?.toString(),
          scope: options.scope,
          idempotencyKey: options.idempotencyKey,
          date: options.date,
          caller: options.caller,
          form: forwardedForm(keyspace, options),
        });
        this.outcomes.answered++;
        this.noteAnswer(owner);
        return batch;
      } catch (thrown) {
        this.noteFailure(owner, unlessFinal(thrown));
      }
    }
    this.outcomes.issued_here++;
    for (const member of keyspace.owners) this.warnIfDue(member);
    return keyspace.take(count, shard ?? 0, options);
  }

  /** Has an owner do something that draws no IDs, and does it here if none answers. */
  async ask<T>(
    keyspace: OpenKeyspace,
    there: (peers: Peers, owner: Member) => Promise<T>,
    here: () => Promise<T>,
  ): Promise<T> {
    const owner = this.pickOwner(keyspace);
    try {
      if (owner) return await there(this.parts.peers, owner);
    } catch (thrown) {
      unlessFinal(thrown);
    }
    return here();
  }

  private noteAnswer(owner: Member): void {
    const trouble = this.troubles.get(owner);
    if (!trouble) return;
    this.troubles.delete(owner);
    if (trouble.warned) this.parts.env.log.info({ owner: owner.name }, 'forwarding works again');
  }

  private noteFailure(owner: Member, { message: cause }: IdmintError): void {
    const warnAtMs = this.parts.env.clock.monotonicMs() + WARN_AFTER_MS;
    this.troubles.set(owner, { warnAtMs, warned: false, ...this.troubles.get(owner), cause });
  }

  private warnIfDue(owner: Member): void {
    const { clock, log } = this.parts.env;
    const trouble = this.troubles.get(owner);
    if (!trouble || clock.monotonicMs() < trouble.warnAtMs) return;
    trouble.warnAtMs = clock.monotonicMs() + WARN_EVERY_MS;
    trouble.warned = true;
    log.warn(
      { owner: owner.name, address: owner.address, cause: trouble.cause },
      'forwarding keeps failing; this node issues the IDs itself, out of order',
    );
  }

  private pickOwner({ owners, owned }: OpenKeyspace): Member | undefined {
    if (owned) return undefined;
    // Different nodes start with different owners, so that a spread keyspace's load is shared.
    const first = this.parts.membership.number;
    for (let i = 0; i < owners.length; i++) {
      const owner = owners[(first + i) % owners.length] as Member;
      if (this.parts.peers.reachable(owner)) return owner;
    }
    // Without the store this node cannot reserve IDs, so even an owner that seems unreachable is worth a try.
    return this.parts.store.session === 0 ? owners[first % owners.length] : undefined;
  }
}

function forwardedForm({ rules }: OpenKeyspace, { form }: CallOptions): CallForm {
  if (form === 'FORM_RUN') return form;
  return rules.ranged ? 'FORM_RANGES' : 'FORM_COMPACT';
}

/** Returns the error if this node may stand in for the owner, and throws it otherwise. */
function unlessFinal(thrown: unknown): IdmintError {
  const error = toIdmintError(thrown);
  // A busy owner is alive. Standing in for it would break the order, and leave a gap when it gives back.
  if (FINAL.includes(error.code) || FINAL_REASONS.includes(error.reason) || error.reason === 'BUSY')
    throw error;
  return error;
}
