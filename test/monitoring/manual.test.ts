import { CLIENT_OPTIONS, SERVE_OPTIONS, variableOf } from '../../dist/cli/options';
import { RULES, readProjectFile } from './helpers';

function sectionOf(page: string, heading: string) {
  return (
    readProjectFile(page)
      .split(/^## /m)
      .find((section) => section.startsWith(`${heading}\n`)) ?? ''
  );
}

test.each([
  ['The server', SERVE_OPTIONS],
  ['Client commands', CLIENT_OPTIONS],
])('the tables under "%s" have exactly the flags, variables and defaults that exist', (heading, options) => {
  const rows = sectionOf('docs/configuration.md', heading).matchAll(
    /^\| `(--.+?)` \| `(\w+)` \| (.*?) ?\|/gm,
  );
  // A default that is worked out at the start is given in words, and a fixed one as code.
  const listed = Array.from(rows, ([, flag, variable, given]) => [
    flag,
    variable,
    /^`([^`]+)`$/.exec(given)?.[1],
  ]);
  expect(listed.sort()).toEqual(options.map((row) => [row.flag, variableOf(row), row.fallback]).sort());
});

test('the limits that the manual gives for numbers are those that are enforced', () => {
  const page = readProjectFile('docs/configuration.md');
  const numeric = [...SERVE_OPTIONS, ...CLIENT_OPTIONS].filter(({ flag }) =>
    /<(seconds|number|count)>/.test(flag),
  );
  expect(numeric).not.toEqual([]);
  for (const { flag, parse } of numeric) {
    const row = page.split('\n').find((line) => line.startsWith(`| \`${flag}\``)) ?? '';
    const [low, high] = (/([\d.]+) to ([\d,]+)/.exec(row) ?? [])
      .slice(1)
      .map((text) => Number(text.replaceAll(',', '')));
    expect([flag, parse?.(`${low}`), parse?.(`${high}`)]).toEqual([flag, low, high]);
    for (const beyond of [low - 0.05, high + 1]) expect(() => parse?.(`${beyond}`)).toThrow();
  }
});

test('each alert points to a runbook entry of its own, and each entry has an alert', () => {
  const entries = sectionOf('docs/operations.md', 'Runbook').matchAll(/^### (\w+)\n\n\*\*(\w+)\.\*\*/gm);
  expect(
    Array.from(entries, ([, name, severity]) => [
      name,
      severity.toLowerCase(),
      `docs/operations.md#${name.toLowerCase()}`,
    ]),
  ).toEqual(RULES.map(({ alert, labels, annotations }) => [alert, labels.severity, annotations.runbook]));
});
