import type { Command } from 'commander';
import { WATCH_SECONDS } from '../formats/counter-location';
import type { DetachKeyspaceResponse__Output } from '../protocol/generated/idmint/v1/DetachKeyspaceResponse';
import { addClientOptions, connectAdmin } from './connect';
import type { ClientFlags } from './options';
import { print } from './output';
import { int63, numberFrom } from './parsers';

export function addDetachCommand(group: Command): void {
  addClientOptions(
    group
      .command('detach <name>')
      .description('stop using a counter in a database: close it, and continue above it in idmint')
      .option(
        '--watch <seconds>',
        'first watch the counter for this long, to check that only idmint uses it',
        numberFrom(1, WATCH_SECONDS.most),
        WATCH_SECONDS.usual,
      )
      .option(
        '--past <id>',
        'the highest ID that the counter gave out; needed if it is gone, has gone back, is closed already or cannot be closed',
        int63,
      ),
  ).action(detach);
}

async function detach(name: string, flags: ClientFlags & { watch: number; past?: bigint }): Promise<void> {
  const admin = await connectAdmin({ ...flags, timeout: flags.timeout + WATCH_SECONDS.inOneCall });
  const past = flags.past?.toString();
  let answer: DetachKeyspaceResponse__Output = { detached: false };
  for (let left = flags.watch; !answer.detached; left -= WATCH_SECONDS.inOneCall) {
    const watchSeconds = Math.min(left, WATCH_SECONDS.inOneCall);
    const request = { name, past, watchSeconds, watchOnly: left > watchSeconds, since: answer.position };
    answer = await admin.call('DetachKeyspace', request);
  }
  const { passed, counterValue, notClosed } = answer;
  await print(flags, { name, detached: true, passed, counterValue, notClosed }, () =>
    [
      passed === undefined
        ? `${name} was detached already`
        : `${name} now counts by itself, above ${passed}; take a new backup`,
      counterValue &&
        `the old counter held ${counterValue}, and was set to the highest number that it can hold`,
      notClosed && `the old counter may still be open, so make sure that nothing draws from it: ${notClosed}`,
    ]
      .filter(Boolean)
      .join('\n'),
  );
}
