import type { ScopePosition, Scopes } from '../allocation/scopes/scopes';
import { textsOf } from '../base/batch';
import { about, IdmintError, quote } from '../base/errors';
import { MAX_PAGE_SIZE } from '../base/limits';
import { inService } from '../formats/definition';
import type { Counting } from '../kinds/issuer';
import type { ListLedgerRequest__Output } from '../protocol/generated/idmint/v1/ListLedgerRequest';
import type { ListLedgerResponse } from '../protocol/generated/idmint/v1/ListLedgerResponse';
import type { ListScopesRequest__Output } from '../protocol/generated/idmint/v1/ListScopesRequest';
import type { ListScopesResponse } from '../protocol/generated/idmint/v1/ListScopesResponse';
import { checkScopeFits } from './call-checks';
import type { Forwarder } from './forwarder';
import { ledgerPage } from './ledger-page';
import type { Minter } from './minter';
import type { OpenKeyspace } from './open-keyspace';
import type { ScopesAdvance } from './peers';

const DEFAULT_PAGE_SIZE = 1_000;

/** The admin calls on a keyspace's scopes and ledger, without a transport. */
export class ScopeAdmin {
  constructor(
    private readonly minter: Minter,
    private readonly forwarder: Forwarder,
  ) {}

  /**
   * Resolves with how many of the scopes are new. Nothing is changed if any target is wrong.
   * The owner does the work, because another node would keep losing the race against its writes.
   */
  async advance(request: ScopesAdvance, forwarded = false): Promise<number> {
    const { name, dryRun, caller } = request;
    if (request.targets.length > MAX_PAGE_SIZE)
      throw new IdmintError(
        'INVALID_REQUEST',
        `one call may advance ${MAX_PAGE_SIZE} scopes at most; split them over several calls`,
      );
    const { keyspace, scopes, counting } = await this.open(name, 'has no scopes');
    inService(keyspace.definition);
    const targets = request.targets.map((given) => {
      const subject = given.scope === undefined ? '' : `the scope ${quote(given.scope)}`;
      const target = about(subject, () => counting.target(given));
      const scope = given.scope ?? target.scope;
      if (scope !== (target.scope ?? scope))
        throw new IdmintError('INVALID_SCOPE', `${quote(given.pastId ?? '')} is not a code of ${subject}`);
      checkScopeFits(keyspace.rules, name, scope);
      return { scope, dating: target.dating, used: target.used };
    });
    const here = (): Promise<number> => scopes.advance(targets, caller, dryRun);
    return forwarded
      ? here()
      : this.forwarder.ask(keyspace, (peers, owner) => peers.advanceScopes(owner, request), here);
  }

  async list({ name, after, pageSize }: ListScopesRequest__Output): Promise<ListScopesResponse> {
    const most = sizeOfPage(pageSize);
    const { keyspace, scopes } = await this.open(name, 'has no scopes');
    checkScopeFits(keyspace.rules, name, after ?? 'any');
    const positions: ScopePosition[] = [];
    for await (const page of scopes.list(after)) if (positions.push(...page) > most) break;
    const listed = positions.slice(0, most).map(async ({ scope, ...position }) => {
      const last = await keyspace.lastAt(position, 0, scope);
      const [id] = last ? textsOf(last) : [];
      // The shard of a scope's last ID is not kept.
      return {
        scope,
        count: `${position.used}`,
        current: keyspace.rules.shards === undefined ? id : undefined,
      };
    });
    return { scopes: await Promise.all(listed), more: positions.length > most };
  }

  async ledger(request: ListLedgerRequest__Output): Promise<ListLedgerResponse> {
    const most = sizeOfPage(request.pageSize);
    const { keyspace, scopes } = await this.open(request.name, 'has no ledger');
    return ledgerPage({ keyspace, table: scopes.table }, request, most);
  }

  private async open(
    name: string,
    lack: string,
  ): Promise<{ keyspace: OpenKeyspace; scopes: Scopes; counting: Counting }> {
    const keyspace = await this.minter.open(name);
    const { scopes, issuer } = keyspace;
    if (scopes && issuer.counting) return { keyspace, scopes, counting: issuer.counting };
    throw new IdmintError(
      'WRONG_KIND',
      `keyspace ${quote(name)} ${lack}, because it was created without --scoped and --gapless`,
    );
  }
}

function sizeOfPage(asked: number): number {
  if (asked >= 0 && asked <= MAX_PAGE_SIZE) return asked || DEFAULT_PAGE_SIZE;
  throw new IdmintError('INVALID_REQUEST', `a page has 1 to ${MAX_PAGE_SIZE} entries, not ${asked}`);
}
