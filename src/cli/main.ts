#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { messageOf } from '../base/errors';
import { addBackupCommand } from './backup-command';
import { addIdCommands } from './id-commands';
import { addKeyspaceCommands } from './keyspace-commands';
import { addLedgerCommand } from './list-commands';
import { addOptions, SERVE_OPTIONS, type ServeOptions } from './options';
import { addRecoverCommand } from './recover-command';
import { addInitCommand, addRestoreCommand, addUpgradeCommand } from './state-commands';
import { addDismissCommand, addStatusCommand } from './status-command';

// gRPC would print lines of its own beside the one error that says what to do.
process.env.GRPC_VERBOSITY ??= 'NONE';

const oneLine = (text: string): string => `${text.trim().replace(/\s*\n\s*/g, ' ')}\n`;
/** The value of a misspelt `--flag=value` may be a password. */
const withoutValue = (text: string): string => text.replace(/(unknown option '[^=']*)=.*'/s, "$1'");

const program = new Command('idmint')
  .description('An ID service that never repeats itself: Snowflake IDs, sequences, order numbers and UUIDs.')
  .version(JSON.parse(readFileSync(join(__dirname, '../../package.json'), 'utf8')).version)
  // `keyspace create` has a --version of its own.
  .enablePositionalOptions()
  .configureOutput({ outputError: (text, write) => write(oneLine(withoutValue(text))) })
  .addHelpText(
    'after',
    `
Examples:
  idmint serve
  idmint next -n 3
  idmint keyspace create orders --kind sequence --start 1000
  idmint decode 175928847299117063 --layout discord`,
  );

addOptions(
  program.command('serve').description('run a node: in a cluster with --zookeeper, otherwise standalone'),
  SERVE_OPTIONS,
).action(async (options: ServeOptions) => (await import('./serve.js')).serve(options));
addInitCommand(program);
addIdCommands(program);
addKeyspaceCommands(program);
addLedgerCommand(program);
addStatusCommand(program);
addDismissCommand(program);
addBackupCommand(program);
addRecoverCommand(program);
addRestoreCommand(program);
addUpgradeCommand(program);

function fail(error: unknown): void {
  process.stderr.write(oneLine(`error: ${messageOf(error)}`), () => process.exit(1));
}

// A reader such as `head` may close the pipe early, which is not an error.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  error.code === 'EPIPE' ? process.exit() : fail(error),
);

// Exit explicitly, because an open connection or a listener that outlived the deadline would keep the process alive.
program.parseAsync().then(() => process.stdout.write('', () => process.exit()), fail);
