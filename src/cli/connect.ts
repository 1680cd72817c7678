import type { Command } from 'commander';
import { IdmintError } from '../base/errors';
import { readText } from '../base/text-file';
import type { AdminClient } from '../client/admin-client';
import type { IdmintClient } from '../client/client';
import type { ConnectionOptions } from '../client/connection';
import { addOptions, CLIENT_OPTIONS, type ClientFlags } from './options';

// The clients are loaded on use, so that --help and `decode --layout` start at once.

export function addClientOptions(command: Command): Command {
  return addOptions(command.optionsGroup('Connection:'), CLIENT_OPTIONS)
    .optionsGroup('Options:')
    .option('--json', 'print JSON');
}

async function connectionOf({
  server,
  token,
  tls,
  ca,
  cert,
  key,
  serverName,
}: ClientFlags): Promise<ConnectionOptions> {
  if (!cert !== !key) throw new IdmintError('INVALID_REQUEST', '--cert and --key go together');
  const read = async (file?: string): Promise<string | undefined> => file && readText(file, { stdin: true });
  const secure = tls || ca || cert || serverName;
  return {
    servers: server,
    token,
    tls: secure ? { ca: await read(ca), cert: await read(cert), key: await read(key), serverName } : false,
  };
}

export async function connectClient(flags: ClientFlags): Promise<IdmintClient> {
  const { IdmintClient } = await import('../client/client.js');
  return new IdmintClient({
    ...(await connectionOf(flags)),
    timeoutMs: flags.timeout * 1000,
    waitForReady: false,
  });
}

export async function connectAdmin(flags: ClientFlags): Promise<AdminClient> {
  const { AdminClient } = await import('../client/admin-client.js');
  return new AdminClient(await connectionOf(flags), flags.timeout * 1000);
}
