import { drizzle } from 'drizzle-orm/node-postgres';
import { IdmintClient, type IdmintError } from 'idmint';
import { connectIds, users, withIds } from './recipe.js';

async function main() {
  const client = new IdmintClient({ servers: process.env.IDMINT_SERVER });
  await connectIds(client);
  const db = drizzle(process.env.DATABASE_URL as string);
  const rows = (count: number, name: string) => Array.from({ length: count }, () => ({ name }));

  await db.insert(users).values(rows(2_500, 'bulk'));
  const [single] = await db.insert(users).values({ name: 'single' }).returning();
  // This has more rows than any refill can bring meanwhile.
  const insertTooMany = async () => await db.insert(users).values(rows(250_000, 'too many'));
  const refusal = await insertTooMany().catch((error: IdmintError) => error.message);
  await db.insert(users).values({ name: 'after too many' });
  await db.insert(users).values(await withIds(client, rows(30_000, 'import')));

  console.log(JSON.stringify({ single: `${single?.id}`, refusal }));
  await db.$client.end();
}
main();
