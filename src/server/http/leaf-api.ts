import type { IncomingMessage } from 'node:http';
import { andThen } from '../../base/async';
import { BatchCursor } from '../../base/batch';
import { type ErrorReason, IdmintError, quote } from '../../base/errors';
import { authorize } from '../access/access';
import type { Gateway } from '../gateway';
import { unescaped } from './http-api';
import { httpCallerOf, httpRecipientOf } from './http-caller';
import { json, type Reply, refusal, TEXT_TYPE } from './replies';

/**
 * Leaf has one Snowflake generator and ignores the key, so its callers may mix the IDs of different keys.
 * One keyspace therefore serves all keys. It is not "default", whose later epoch would reach Leaf's old IDs.
 */
const SNOWFLAKE_KEYSPACE = 'leaf-snowflake';

/** The codes in Leaf's errors. Its third, -3, stands for any other failure to get an ID. */
const LEAF_CODES: Partial<Record<ErrorReason, number>> = {
  STARTING: -1,
  KEYSPACE_NOT_FOUND: -2,
  KEYSPACE_RETIRED: -2,
  INVALID_NAME: -2,
};

/** @param tag the key of a segment call, as it stands in the path. A Snowflake call has none. */
export function issueAsLeaf(
  gateway: Gateway,
  request: IncomingMessage,
  tag: string | undefined,
): Reply | Promise<Reply> {
  refuseBrowser(request);
  const caller = httpCallerOf(gateway, request);
  const keyspace = tag === undefined ? SNOWFLAKE_KEYSPACE : unescaped(tag);
  authorize(caller, 'issue', keyspace);
  const { minter, registry } = gateway.node;
  const explainAbsence = (error: IdmintError): never => {
    throw tag === undefined && error.reason === 'KEYSPACE_NOT_FOUND' ? noSnowflakeKeyspace() : error;
  };
  return andThen(
    registry.keyspaces.get(keyspace) ?? minter.open(keyspace).catch(explainAbsence),
    ({ rules }) => {
      if (!rules.numeric)
        throw new IdmintError(
          'WRONG_KIND',
          `the IDs of keyspace ${quote(keyspace)} are text, but Leaf's routes return only numbers; use /v1/keyspaces/NAME/ids`,
        );
      return andThen(
        gateway.issue(caller, { keyspace, count: 1 }, () => httpRecipientOf(request)),
        (batch) => ({ type: TEXT_TYPE, body: new BatchCursor(batch).nextText() }),
      );
    },
  );
}

/** The usual advice would leave out the epoch, and without it new IDs could equal Leaf's old ones. */
function noSnowflakeKeyspace(): IdmintError {
  return new IdmintError(
    'KEYSPACE_NOT_FOUND',
    `there is no keyspace ${quote(SNOWFLAKE_KEYSPACE)}; make it with Leaf's epoch, and worker IDs that Leaf does not use: idmint keyspace create ${SNOWFLAKE_KEYSPACE} --kind snowflake --epoch 1288834974657 --workers FIRST-LAST`,
  );
}

/** Leaf answers each failure with Spring Boot's page for status 500. `reason` and `detail` are idmint's additions. */
export function leafRefusal(error: IdmintError, path: string): Reply {
  const { code, reason, message: detail } = error;
  if (code === 'UNAUTHENTICATED' || code === 'PERMISSION_DENIED' || reason === 'RATE_LIMITED')
    return refusal(error);
  const page = {
    timestamp: Date.now(),
    status: 500,
    error: 'Internal Server Error',
    exception: 'com.sankuai.inf.leaf.server.exception.LeafServerException',
    message: `Result{id=${LEAF_CODES[reason] ?? -3}, status=EXCEPTION}`,
    path,
  };
  return { ...json({ ...page, reason, detail }), status: page.status };
}

/**
 * Any page can make a browser send a GET, as for an image. That request has no Origin, and over plain HTTP no
 * Sec-Fetch-Site either. But a page cannot change its User-Agent. The Java library Hutool poses as a browser.
 */
function refuseBrowser({ headers }: IncomingMessage): void {
  const { 'sec-fetch-site': site, 'user-agent': agent = '' } = headers;
  if (site === undefined && (!agent.startsWith('Mozilla/') || agent.endsWith(' Hutool'))) return;
  throw new IdmintError(
    'NOT_ALLOWED',
    'browsers may not draw IDs through Leaf\'s routes; a program must send a User-Agent that does not begin with "Mozilla/"',
  );
}
