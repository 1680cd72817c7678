import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export const IDMINT_VERSION: string = JSON.parse(
  readFileSync(join(__dirname, '../../package.json'), 'utf8'),
).version;
