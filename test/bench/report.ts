export const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const figure = (value: number | undefined) =>
  value === undefined ? '' : value.toLocaleString('en', { maximumSignificantDigits: 3, notation: 'compact' });

export async function timeMs(action) {
  const startMs = performance.now();
  await action();
  return performance.now() - startMs;
}

export const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;

/** Prints a Markdown table row by row, as the results come. */
export function table(title: string, head: string[]) {
  const row = (cells: (string | number)[]) => console.log(`| ${cells.join(' | ')} |`);
  console.log(`\n${title}\n`);
  row(head);
  row(head.map(() => '---'));
  return row;
}

export interface Bar {
  label: string;
  ratio: number;
}

/** Ratios on a logarithmic scale, so that a loss is as visible as a win. */
export function chart(bars: Bar[]) {
  const [rowHeight, top, width] = [26, 34, 920];
  const height = top + bars.length * rowHeight + 30;
  const x = (ratio: number) => Math.round(590 + 125 * Math.log10(ratio));
  const text = (at: number, y: number, content: string, anchor = 'start') =>
    `<text x="${at}" y="${y}" text-anchor="${anchor}">${content}</text>`;
  const grid = [0.5, 1, 2, 5, 10, 20, 50, 100].map(
    (ratio) =>
      `<path d="M${x(ratio)} ${top}V${height - 26}" stroke="${ratio === 1 ? '#57606a' : '#e1e4e8'}"/>${text(x(ratio), height - 10, `${ratio}×`, 'middle')}`,
  );
  const rows = bars.map(({ label, ratio }, i) => {
    const y = top + i * rowHeight;
    const [from, to] = [x(1), x(ratio)].sort((a, b) => a - b);
    return [
      text(520, y + 17, label, 'end'),
      `<rect x="${from}" y="${y + 5}" width="${Math.max(1, to - from)}" height="16" fill="${ratio >= 1 ? '#1f883d' : '#bf8700'}"/>`,
      text(to + 6, y + 17, `${figure(ratio)}×`),
    ].join('');
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    `<title>IDs a second, idmint over its peer</title><rect width="100%" height="100%" fill="#fff"/>`,
    text(width / 2, 20, 'IDs a second, idmint over its peer', 'middle'),
    ...grid,
    ...rows,
    '</svg>\n',
  ].join('\n');
}
