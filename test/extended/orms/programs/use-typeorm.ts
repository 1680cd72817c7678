import { IdmintClient } from 'idmint';
import { DataSource } from 'typeorm';
import { User, UserIds } from './recipe.js';

async function main() {
  const client = new IdmintClient({ servers: process.env.IDMINT_SERVER });
  const source = await new DataSource({
    type: 'postgres',
    url: process.env.DATABASE_URL,
    entities: [User],
    synchronize: true,
  }).initialize();
  source.subscribers.push(new UserIds(client));
  const users = source.getRepository(User);
  const rows = (name: string) => Array.from({ length: 2_500 }, () => ({ name }));

  const single = await users.save(users.create({ name: 'single' }));
  await users.save(Object.assign(single, { name: 'renamed' }));
  await users.save(users.create(rows('saved')));
  await users.insert(rows('plain'));
  await users.insert({ id: '5', name: 'own' });

  console.log(JSON.stringify({ single: single.id }));
  await source.destroy();
}
main();
