import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './process';

/** The first block in this language after a heading of a page in docs/. */
export function exampleUnder(page: string, heading: string, language: string) {
  const [, section] = readFileSync(join(ROOT, 'docs', page), 'utf8').split(`## ${heading}\n`);
  return section.split(`\`\`\`${language}\n`)[1].split('```')[0];
}
