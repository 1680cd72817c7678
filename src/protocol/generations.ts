import type { Metadata } from '@grpc/grpc-js';
import { IdmintError } from '../base/errors';
import { GENERATION_HEADER } from './headers';

/** The generation in an answer's headers. A node of idmint 0.1.0 tells none. */
export function generationIn(headers: Metadata): number | undefined {
  const [text] = headers.get(GENERATION_HEADER);
  return text === undefined ? undefined : Number(text);
}

/** It is retryable, because the nodes of a healthy cluster do not all enter a new generation at the same moment. */
export function olderGeneration(node: string): IdmintError {
  return new IdmintError(
    'WRONG_CLUSTER',
    `${node} has missed a restore or a recovery that the caller has seen, and could repeat IDs; ` +
      'if it is an old server that was replaced, stop it',
  );
}
