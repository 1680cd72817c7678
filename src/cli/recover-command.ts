import type { Command } from 'commander';
import { IdmintError, messageOf } from '../base/errors';
import { plural } from '../base/wording';
import type { RecoveryResult__Output } from '../protocol/generated/idmint/v1/RecoveryResult';
import { addClientOptions, connectAdmin } from './connect';
import { type MarginFlags, marginOption, marginsOf } from './margin-option';
import type { ClientFlags } from './options';
import { NEEDS_ATTENTION, print, write } from './output';

interface RecoverFlags extends ClientFlags {
  readonly margin?: MarginFlags;
  readonly dryRun?: boolean;
  readonly force?: boolean;
}

export function addRecoverCommand(program: Command): void {
  addClientOptions(
    program
      .command('recover')
      .description("rebuild ZooKeeper's lost data from the nodes' journals; give every node in --server")
      .option('--dry-run', 'show what it finds, and change nothing')
      .option('--force', 'rebuild even if no node is frozen, for example to repair a damaged record')
      .addOption(
        marginOption(
          'recover without the missing nodes, and skip this many IDs; give more than they can have reserved from any one counter',
        ),
      ),
  ).action(recover);
}

async function recover(flags: RecoverFlags): Promise<void> {
  const { serversOf } = await import('../client/connection.js');
  const margins = flags.margin && marginsOf(flags.margin);
  const servers = serversOf({ servers: flags.server });
  const admins = await Promise.all(servers.map((server) => connectAdmin({ ...flags, server })));
  // The first node does the work. It may reach the others by other addresses than this machine does.
  const nodes = await Promise.all(
    admins.map((admin, i) => admin.call('GetNode', {}).catch((error) => explainAbsence(servers[i], error))),
  );
  const findings: string[] = [];
  let result!: RecoveryResult__Output;
  await admins[0]?.read(
    'Recover',
    async (message) => {
      findings.push(...message.findings);
      if (!flags.json) for (const finding of message.findings) await write(`${finding}\n`);
      if (message.result) result = message.result;
    },
    {
      addresses: nodes.map(({ address }) => address),
      margin: margins?.general.toString(),
      margins: Object.fromEntries(Array.from(margins?.own ?? [], ([name, margin]) => [name, `${margin}`])),
      dryRun: flags.dryRun,
      force: flags.force,
    },
  );
  await print(flags, { ...result, findings }, ({ overlaps }) =>
    [...overlaps.map((overlap) => `overlap: ${overlap}`), verdictOf(result, findings.length > 0)].join('\n'),
  );
  if (result.overlaps.length > 0) process.exitCode = NEEDS_ATTENTION;
}

function explainAbsence(server: string | undefined, error: unknown): never {
  const isAbsent =
    error instanceof IdmintError && ['NODE_UNREACHABLE', 'DEADLINE_EXCEEDED'].includes(error.reason);
  if (!isAbsent) throw error;
  throw new IdmintError(
    error.reason,
    `the node at ${server} cannot take part (${messageOf(error)}); if you cannot bring it back, leave it out of --server, and recover will say whether it is needed`,
  );
}

function verdictOf({ clusterId, rebuilt, keyspaces }: RecoveryResult__Output, foundLoss: boolean): string {
  const cluster = `the cluster ${clusterId} with ${plural(keyspaces, 'keyspace')}`;
  if (rebuilt) return `rebuilt ${cluster}; the nodes serve again`;
  return foundLoss
    ? `would rebuild ${cluster}; nothing was changed`
    : 'no node is frozen, so there is nothing to recover';
}
