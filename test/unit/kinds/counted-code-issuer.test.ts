import { closedPeriod } from '../../../src/allocation/counters/periods';
import { CodeFormat } from '../../../src/formats/code-format';
import { code } from '../../../src/kinds/code';
import { CountedCodeIssuer } from '../../../src/kinds/counted-code-issuer';

const DAY_MS = 86_400_000;

/** The first period that is opened stays unanswered until `closeFirstPeriod` sets the clocks far ahead. */
function dailyIssuer() {
  let nowMs = Date.UTC(2030, 5, 1);
  let refuse: (() => void) | undefined;
  const settings = code.settle({ name: 'bills', kind: 'code', template: '{time:yyyyMMdd}-{counter:4}' });
  const definition = { settings, offsetMinutes: 0 };
  const counters = {
    supply: (_name, _limit, opening) => ({ opening }),
    segments: ({ supply, start }) => ({
      release: async () => {},
      take: (count) =>
        refuse
          ? [{ first: start, count, step: 1n }]
          : new Promise((_resolve, reject) => {
              refuse = () => reject(closedPeriod('bills', supply.opening()));
            }),
    }),
  };
  const format = new CodeFormat(definition);
  const issuer = new CountedCodeIssuer({ time: { safeMs: () => nowMs }, counters }, { definition }, format);
  const closeFirstPeriod = () => {
    nowMs += 100 * DAY_MS;
    const [{ first }] = issuer.takeNumbers(1);
    refuse();
    return first;
  };
  return { issuer, closeFirstPeriod };
}

test('a call without a date is served in the new period if its own closes while it waits', async () => {
  const { issuer, closeFirstPeriod } = dailyIssuer();
  const waiting = issuer.takeNumbers(3);
  const first = closeFirstPeriod();
  expect(await waiting).toEqual([{ first, count: 3, step: 1n }]);
});

test('a call with a date is refused if its period closes while it waits', async () => {
  const { issuer, closeFirstPeriod } = dailyIssuer();
  const waiting = issuer.takeNumbers(3, '2030-06-01');
  closeFirstPeriod();
  await expect(waiting).rejects.toMatchObject({ reason: 'PERIOD_CLOSED' });
});
