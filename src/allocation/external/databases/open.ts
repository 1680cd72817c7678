import type { Clock } from '../../../base/environment';
import { about, IdmintError, quote } from '../../../base/errors';
import { DATABASE_NAME } from '../../../formats/values';
import type { Database, Driver } from './database';
import { DatabaseLink } from './database-link';

interface Product {
  readonly schemes: readonly string[];
  /** The driver's npm package, which is an optional peer dependency. */
  readonly needs: string;
  load(): Promise<{ driver: Driver }>;
}

const PRODUCTS: readonly Product[] = [
  { schemes: ['postgres', 'postgresql'], needs: 'pg', load: () => import('./postgres.js') },
  { schemes: ['mysql', 'mariadb'], needs: 'mysql2', load: () => import('./mysql.js') },
  { schemes: ['redis', 'rediss'], needs: 'ioredis', load: () => import('./redis.js') },
];

const invalid = (message: string): IdmintError => new IdmintError('INVALID_REQUEST', message);

/** Checks each `NAME=URL` and loads its driver, without connecting. No error quotes a URL. */
export async function openDatabases(
  clock: Clock,
  entries: readonly string[],
): Promise<Map<string, Database>> {
  const databases = new Map<string, Database>();
  for (const entry of entries) {
    const [, name = '', url = ''] = /^([^=]*)=(.*)$/.exec(entry) ?? [];
    if (!DATABASE_NAME.test(name)) {
      throw invalid(
        '--database must be NAME=URL, with no spaces; a name is up to 64 letters, digits, "_" and "-", starting with a letter',
      );
    }
    if (databases.has(name)) throw invalid(`--database names ${quote(name)} twice`);
    databases.set(name, new DatabaseLink(clock, name, await driverFor(name, url), url));
  }
  return databases;
}

async function driverFor(name: string, url: string): Promise<Driver> {
  const subject = `the database ${quote(name)}`;
  const product = PRODUCTS.find(({ schemes }) => schemes.some((scheme) => url.startsWith(`${scheme}://`)));
  if (!product) throw invalid(`${subject} needs a URL that starts with postgres://, mysql:// or redis://`);
  if (!URL.canParse(url) || /#|%(?![\da-f]{2})/i.test(url))
    throw invalid(`${subject} has a malformed URL; percent-encode any "/", "?", "#" and "%" in the password`);
  const { driver } = await product.load().catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'MODULE_NOT_FOUND') throw error;
    throw invalid(`${subject} needs a driver; install it beside idmint with: npm install ${product.needs}`);
  });
  about(`the URL of ${subject} is refused`, () => driver.checkUrl(url));
  return driver;
}
