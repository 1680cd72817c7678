import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startNode } from '../support/nodes';
import { tempDirectory } from '../support/process';

export const TOKENS = {
  operator: 'token-of-the-operator',
  team: 'token-of-one-team',
  application: 'token-of-an-application',
  monitor: 'token-of-a-monitor',
};

/** A standalone node that knows `TOKENS`. */
export function startGuardedNode(file = join(tempDirectory(), 'tokens.json')) {
  const tokens = [
    { name: 'operator', token: TOKENS.operator, rights: ['admin'] },
    { name: 'team', token: TOKENS.team, rights: ['admin'], keyspaces: ['team-*'] },
    { name: 'application', token: TOKENS.application },
    { name: 'monitor', token: TOKENS.monitor, rights: ['monitor'] },
  ];
  writeFileSync(file, JSON.stringify({ tokens }));
  return startNode({ args: ['--tokens', file] });
}
