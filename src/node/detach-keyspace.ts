import { detach, hasPassed } from '../allocation/external/detach';
import type { ExternalParts } from '../allocation/external/external-counter';
import { checkSoleByName } from '../allocation/external/sole-keyspace';
import { watchCounter } from '../allocation/external/watch-counter';
import { IdmintError, quote } from '../base/errors';
import { WATCH_SECONDS } from '../formats/counter-location';
import { inService } from '../formats/definition';
import { asSequence, parsePast } from '../formats/sequence-settings';
import type { DetachKeyspaceResponse } from '../protocol/generated/idmint/v1/DetachKeyspaceResponse';

export interface DetachRequest {
  readonly name: string;
  readonly watchSeconds?: number;
  readonly past?: string;
  readonly watchOnly?: boolean;
  readonly since?: string;
}

/** @param syncAll makes every node that answers catch up */
export async function detachKeyspace(
  parts: ExternalParts,
  request: DetachRequest,
  cancelled: () => boolean,
  syncAll: () => Promise<unknown>,
): Promise<DetachKeyspaceResponse> {
  const { catalogue } = parts;
  const { name, watchSeconds = WATCH_SECONDS.usual } = request;
  if (!(watchSeconds >= 1 && watchSeconds <= WATCH_SECONDS.inOneCall))
    throw new IdmintError(
      'INVALID_REQUEST',
      `the watch must last from 1 to ${WATCH_SECONDS.inOneCall} seconds`,
    );
  await catalogue.sync();
  const definition = inService(catalogue.require(name));
  if (!definition.settings.counter)
    throw new IdmintError(
      'WRONG_KIND',
      `keyspace ${quote(name)} does not use a counter in a database, so there is nothing to detach`,
    );
  const { detached } = definition;
  const settings = asSequence(definition);
  const past = request.past === undefined ? undefined : parsePast(settings, request.past);
  if (detached && past !== undefined && !(await hasPassed(parts, settings, past)))
    throw new IdmintError(
      'WRONG_KIND',
      `keyspace ${quote(name)} is detached already; to skip more IDs, use: idmint keyspace advance ${name} --past ID`,
    );
  if (detached) return { detached, counterValue: definition.detaching };
  checkSoleByName(parts, settings);
  const since = request.since === undefined ? undefined : BigInt(request.since);
  const watched = await watchCounter(parts, settings, {
    watchMs: watchSeconds * 1000,
    past,
    since,
    cancelled,
  });
  if (request.watchOnly) return { position: watched.position?.toString() };
  const outcome = await detach(parts, settings, watched.next, past !== undefined);
  // There is no need to wait for a silent node: the external counter gave its reserved IDs to nobody else.
  await syncAll();
  return { detached: true, ...outcome, passed: `${outcome.passed}` };
}
