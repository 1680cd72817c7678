import type { Command } from 'commander';
import { MIB } from '../base/limits';
import { percentText, rateText } from '../base/wording';
import { ALPHABET_NAMES } from '../formats/alphabet';
import type { KeyspaceSpec, Kind } from '../formats/keyspace-spec';
import { LAYOUT_NAMES } from '../formats/layout';
import { TABLE_LIMITS } from '../formats/table-settings';
import { kindText, ownersText, runsOutOf } from '../monitoring/status-view';
import type { Keyspace__Output } from '../protocol/generated/idmint/v1/Keyspace';
import type { KeyspaceSpec__Output } from '../protocol/generated/idmint/v1/KeyspaceSpec';
import { addAdvanceCommand } from './advance-command';
import { canAsk, confirm } from './confirm';
import { addClientOptions, connectAdmin } from './connect';
import { addDetachCommand } from './detach-command';
import { addScopesCommand } from './list-commands';
import type { ClientFlags } from './options';
import { fields, print, table } from './output';

type Setting = Exclude<keyof KeyspaceSpec, 'name'>;

const SETTINGS: Record<Setting, readonly [value: string, help: string]> = {
  kind: ['<kind>', 'snowflake, sequence, code or uuid'],
  spread: ['<count>', 'how many nodes serve it, or "all" (default: 1 for sequences and counters, else all)'],
  layout: [
    '<layout>',
    `snowflake: ${LAYOUT_NAMES.join(', ')}, or fields such as time:41,worker:10,sequence:12`,
  ],
  tick: ['<duration>', 'snowflake: the unit of the time field, such as 10ms or 1s'],
  epoch: ['<time>', 'snowflake: when the time field is 0, in ISO 8601 or Unix milliseconds'],
  datacenter: ['<number>', "snowflake: this cluster's number, for a layout with that field"],
  workers: ['<first-last>', 'snowflake: the worker IDs that idmint may use (default: all)'],
  start: ['<id>', 'sequence: the first ID; code: the first {counter} of its first period (default: 1)'],
  step: ['<number>', 'sequence: the distance between IDs (default: 1)'],
  max: ['<id>', 'sequence: the highest ID that it may issue (default: 2^63 - 1)'],
  strict: ['', 'sequence, or code with a {counter}: every call gets a higher ID than all before it'],
  scramble: ['', 'sequence with --max, or code: issue in an order that looks random'],
  scoped: ['', 'sequence, or code with a {counter}: one strict counter for each tenant, chat or project'],
  maxScopes: [
    '<count>',
    'scoped: refuse new scopes past this many (default: 1000000, or 100000 if the counter restarts)',
  ],
  gapless: [
    '',
    'sequence, or code with a {counter}: every call needs an idempotency key, and a ledger explains every number',
  ],
  remember: [
    '<duration>',
    'scoped or gapless: how long receipts are kept, such as 12h, 90d, 10y or forever (default: forever if gapless, else 30d)',
  ],
  receiptRoom: [
    '<MiB>',
    'scoped or gapless: refuse new idempotency keys once the receipts take this much (default: 128)',
  ],
  counter: [
    '<database/key>',
    'sequence, or code that never restarts: share this counter in a database with its other writers, until you detach it',
  ],
  preset: ['<name>', 'counter: "leaf" fills in the table, the columns and --stores'],
  table: ['<[schema.]table>', 'counter: its table, in an SQL database'],
  keyColumn: ['<column>', 'counter: the column that holds the key; none for a table with one row'],
  valueColumn: ['<column>', 'counter: the integer column that holds the number'],
  stores: [
    '<which>',
    'counter: whether it holds the last-used or the next-free number (default for Redis: last-used)',
  ],
  template: ['<template>', 'code: such as "INV-{time:yyyyMMdd}-{counter:6}{check}"'],
  zone: ['<zone>', 'code: the time zone of {time}, as Area/City, such as Europe/Berlin (default: UTC)'],
  continues: [
    '<keyspace>',
    'sequence, or code with a {counter}: start above the counters of this retired keyspace',
  ],
  reset: [
    '<when>',
    'code: restart the {counter} each day, month or year, or never (default: the smallest unit that the template prints)',
  ],
  yearStarts: ['<MM-DD>', 'code: the first day of the fiscal year (default: 01-01)'],
  dayStarts: ['<HH:MM>', 'code: when the business day begins, in its zone (default: 00:00)'],
  alphabet: [
    '<alphabet>',
    `code, snowflake or uuid: ${ALPHABET_NAMES.join(', ')}, or the characters themselves`,
  ],
  prefix: ['<text>', 'snowflake or uuid: text to put before each ID, such as cus_'],
  format: ['<format>', 'uuid: ulid or typeid'],
  shards: ['<count>', 'code: how many values {shard} takes (default: all that fit)'],
  version: ['<number>', 'uuid: 7 or 4 (default: 7)'],
};

type SpecFlags = ClientFlags & Partial<Record<Setting, unknown>>;

function addSettings(command: Command, shown: (setting: string) => boolean): Command {
  for (const [setting, [value, help]] of Object.entries(SETTINGS)) {
    const flag = setting.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`);
    command.addOption(command.createOption(`--${flag} ${value}`.trim(), help).hideHelp(!shown(setting)));
  }
  return command;
}

/** The settings are checked here as well as on the server, because protobuf would silently change a bad number. */
async function specOf(name: string, flags: SpecFlags): Promise<KeyspaceSpec> {
  const { parseSpec } = await import('../formats/keyspace-spec.js');
  return parseSpec({
    name,
    ...Object.fromEntries(Object.entries(flags).filter(([flag]) => flag in SETTINGS)),
  });
}

/** The keyspace as one flat object, for JSON output. Fields that are absent stay out. */
export function plainKeyspace(keyspace: Keyspace__Output | null): Record<string, unknown> {
  const { spec, usage, retired, detached, owners } = keyspace as Keyspace__Output;
  return { ...spec, retired, detached, owners, ...usage };
}

const SHAPES: Record<Kind, (spec: KeyspaceSpec__Output) => string | undefined> = {
  snowflake: ({ layout }) => layout,
  sequence: ({ start, step }) => `from ${start} by ${step}`,
  code: ({ template }) => template,
  uuid: ({ version }) => `version ${version}`,
};

function shapeText({ spec, detached }: Keyspace__Output): string {
  if (spec?.counter && !detached) return `from the counter ${spec.counter}`;
  // A newer node may have kinds that this command does not know.
  return (spec && SHAPES[spec.kind as Kind]?.(spec)) ?? '';
}

function showText(keyspace: Keyspace__Output): string {
  const { spec, usage, retired, detached } = keyspace;
  const when = usage?.runsOut && ` (${usage.tooEarly ? 'at the latest ' : ''}${usage.runsOut})`;
  const runsOut = runsOutOf(keyspace, Date.now()) + (when ?? '');
  const state = retired
    ? { retired }
    : {
        owners: ownersText(keyspace),
        rate: rateText(usage?.rate ?? 0),
        scopes: usage?.scopes,
        receipts: usage?.receiptBytes && `${(Number(usage.receiptBytes) / MIB).toFixed(1)} MiB`,
        stopped: usage?.stopped && 'yes; idmint status says why',
        used: usage?.used === undefined ? undefined : percentText(usage.used),
        left: usage?.left,
        'runs out': runsOut,
      };
  return fields({ ...spec, detached, ...state });
}

export function addKeyspaceCommands(program: Command): void {
  const group = program.command('keyspace').description('make, list and change keyspaces');
  const command = (usage: string, description: string): Command =>
    group.command(usage).description(description);

  addClientOptions(
    addSettings(
      command('create <name>', 'make a keyspace, and print what its first ID will look like'),
      () => true,
    ).option('--dry-run', 'create nothing; only print the first ID, or why the keyspace would be refused'),
  ).action(async (name: string, flags: SpecFlags & { dryRun?: boolean }) => {
    const { keyspace, example } = await (await connectAdmin(flags)).call(
      flags.dryRun ? 'PreviewKeyspace' : 'CreateKeyspace',
      {
        spec: await specOf(name, flags),
      },
    );
    await print(
      flags,
      { ...plainKeyspace(keyspace), example },
      () => `${flags.dryRun ? 'would create' : 'created'} ${name}\nits first ID will look like ${example}`,
    );
  });

  addClientOptions(command('list', 'list all keyspaces')).action(async (flags: ClientFlags) => {
    const keyspaces = (await (await connectAdmin(flags)).collect('ListKeyspaces')).flatMap(
      (page) => page.keyspaces,
    );
    const rowOf = (keyspace: Keyspace__Output): string[] => [
      keyspace.spec?.name ?? '',
      kindText(keyspace),
      shapeText(keyspace),
      ownersText(keyspace),
    ];
    await print(flags, keyspaces.map(plainKeyspace), () =>
      table(['NAME', 'KIND', 'SHAPE', 'OWNERS'], keyspaces.map(rowOf)),
    );
  });

  addClientOptions(
    command('show <name>', "print a keyspace's settings, what is left, and when it will run out"),
  ).action(async (name: string, flags: ClientFlags) => {
    const { keyspace } = await (await connectAdmin(flags)).call('GetKeyspace', { name });
    await print(flags, plainKeyspace(keyspace), () => showText(keyspace as Keyspace__Output));
  });

  // The other settings are accepted too, so that the error can explain why they cannot change.
  const update = addSettings(
    command('update <name>', "change a keyspace's spread or limits, or raise its max"),
    (setting) => ['spread', 'max', ...TABLE_LIMITS].includes(setting),
  );
  addClientOptions(update).action(async (name: string, flags: SpecFlags) => {
    const spec = await specOf(name, flags);
    if (Object.keys(spec).length === 1)
      update.error(
        'error: nothing to change; give --spread, --max, --max-scopes, --remember or --receipt-room',
      );
    const { keyspace } = await (await connectAdmin(flags)).call('UpdateKeyspace', { spec });
    await print(flags, plainKeyspace(keyspace), () => `updated ${name}`);
  });

  addAdvanceCommand(group);
  addScopesCommand(group);
  addDetachCommand(group);

  addClientOptions(
    command('retire <name>', 'stop a keyspace for good; its name stays taken').option(
      '-y, --yes',
      'do not ask first on a terminal',
    ),
  ).action(retire);

  addClientOptions(
    command('delete <name>', 'remove a sequence or a {counter} that was never used, and free its name'),
  ).action(async (name: string, flags: ClientFlags) => {
    await (await connectAdmin(flags)).call('DeleteKeyspace', { name });
    await print(flags, { name, deleted: true }, () => `deleted ${name}`);
  });

  addClientOptions(
    command(
      'apply <file>',
      'create or update the keyspaces of a YAML or JSON file ("-" for standard input)',
    ).option('--dry-run', 'only say what would change, or why the file would be refused'),
  ).action(apply);
}

async function retire(name: string, flags: ClientFlags & { yes?: boolean }): Promise<void> {
  const admin = await connectAdmin(flags);
  if (!flags.yes && canAsk()) {
    // A wrong name or token is refused before the question, and the rate shows whether the keyspace is in use.
    const { keyspace } = await admin.call('GetKeyspace', { name });
    const rate = rateText(keyspace?.usage?.rate ?? 0);
    if (!keyspace?.retired)
      await confirm(`Keyspace "${name}" issues ${rate}. Once retired, it never issues again. Retire it?`);
  }
  await admin.call('RetireKeyspace', { name });
  await print(
    flags,
    { name, retired: true },
    () =>
      `retired ${name}\nif it has a counter, a new keyspace can go on from there with --continues ${name}`,
  );
}

async function apply(file: string, flags: ClientFlags & { dryRun?: boolean }): Promise<void> {
  const { readKeyspaceFile } = await import('./keyspace-file.js');
  const specs = await readKeyspaceFile(file, { stdin: true });
  const applied = await (await connectAdmin(flags)).call('ApplyKeyspaces', { specs, dryRun: flags.dryRun });
  const details = new Map<string, string>();
  for (const { keyspace, setting, oldValue, newValue } of applied.changes)
    details.set(keyspace, `${details.get(keyspace) ?? ''}\n  ${setting}: ${oldValue} -> ${newValue}`);
  for (const [name, example] of Object.entries(applied.examples))
    details.set(name, `\n  its first ID will look like ${example}`);
  await print(flags, applied, ({ created, updated, unchanged }) =>
    [
      ...created.map(
        (name) => `${flags.dryRun ? 'would create' : 'created'} ${name}${details.get(name) ?? ''}`,
      ),
      ...updated.map(
        (name) => `${flags.dryRun ? 'would update' : 'updated'} ${name}${details.get(name) ?? ''}`,
      ),
      `${unchanged.length} unchanged`,
    ].join('\n'),
  );
}
