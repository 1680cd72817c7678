import { randomInt, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { credentials } from '@grpc/grpc-js';
import { IdmintClient } from '../../dist/client';
import { IdService } from '../../dist/protocol/id-service';
import type { NodeProcess } from '../support/nodes';
import { onCleanUp } from '../support/process';
import { plainStub, refusalOf } from '../support/stub';
import { delay } from '../support/wait';

const NUMERIC = {
  orders: { kind: 'sequence' },
  tickets: { kind: 'sequence', strict: true },
  coupons: { kind: 'sequence', max: '999999999999', scramble: true },
  events: { kind: 'snowflake' },
};
const TEXT = {
  invoices: { kind: 'code', template: 'INV-{time:yyyyMMdd}-{counter:9}{check}' },
  uuids: { kind: 'uuid' },
};
/** Their scopes are few and their receipts soon expire, so what they store stops growing early in a run. */
const SCOPED = {
  chats: { kind: 'sequence', scoped: true, remember: '3s' },
  bills: { kind: 'code', template: '{scope}-{counter}', scoped: true, gapless: true, remember: '3s' },
};
const SCOPES = 500;
/** A busy machine may make a node give up on a call. */
const MAX_UNAVAILABLE_SHARE = 0.01;

const pick = <T>(choices: T[]) => choices[Math.floor(Math.random() * choices.length)];
const numeric = () => pick(Object.keys(NUMERIC));
const scope = () => `tenant-${randomInt(SCOPES)}`;

/** Paced calls of every sort, good and bad, to every node. */
export class Load {
  calls = 0;
  ids = 0;
  private running = true;
  private readonly loops: Promise<string | undefined>[] = [];

  static async start(nodes: NodeProcess[]) {
    for (const [name, spec] of Object.entries({ ...NUMERIC, ...TEXT, ...SCOPED }))
      await nodes[0].create(name, spec);
    const load = new Load();
    const client = new IdmintClient({ servers: nodes.map(({ address }) => address) });
    onCleanUp(() => client.close());
    load.repeat('the client', 5, async () => {
      const names = [...Array(20).fill('events'), ...Array(20).fill('orders')];
      return (await Promise.all(names.map((name) => client.next(name)))).length;
    });
    load.repeat('the client, in scopes', 20, async () => {
      const calls = Array.from({ length: 20 }, () => client.next('chats', { scope: scope() }));
      return (await Promise.all(calls)).length;
    });
    load.repeat('the client, with keys', 20, async () => {
      const labels = { scope: scope(), idempotencyKey: randomUUID() };
      const [first, again] = await Promise.all([1, 2].map(() => client.nextText('bills', labels)));
      if (first !== again) throw new Error(`one key got ${first} and ${again}`);
      return 1;
    });
    for (const node of nodes) load.call(node);
    return load;
  }

  /** Resolves with what went wrong. */
  async stop() {
    this.running = false;
    return (await Promise.all(this.loops)).filter((problem) => problem !== undefined);
  }

  private call(node: NodeProcess) {
    const stub = plainStub(node.address);
    const repeat = (what: string, pauseMs: number, act: () => Promise<number>) =>
      this.repeat(`${what} on ${node.name}`, pauseMs, act);
    const get = async (path: string, method = 'GET') => {
      const response = await node.http(path, { method });
      const body = await response.text();
      if (!response.ok) throw new Error(`${response.status} ${body}`);
      return body;
    };
    repeat('numbers', 10, async () => (await stub.next(numeric(), 10)).length);
    repeat('texts', 20, async () => (await stub.texts(pick(Object.keys(TEXT)), 10)).length);
    repeat('large answers', 1_000, async () => (await stub.next('orders', 20_000)).length);
    repeat(
      'HTTP',
      20,
      async () => JSON.parse(await get(`/v1/keyspaces/${numeric()}/ids`, 'POST')).ids.length,
    );
    repeat('keys', 50, async () => {
      await stub.call('Next', {
        keyspace: pick(Object.keys(SCOPED)),
        scope: scope(),
        idempotencyKey: randomUUID(),
      });
      return 1;
    });
    repeat('current numbers and the ledger', 250, async () => {
      await get(`/v1/keyspaces/chats/current?scope=absent-${Math.random()}`);
      await node.admin.call('ListLedger', { name: 'bills', scope: scope() });
      return 0;
    });
    repeat('unknown names', 0, async () => {
      await Promise.all([1, 2, 3, 4, 5].map(() => refusalOf(stub.next(`absent-${Math.random()}`))));
      return 0;
    });
    repeat('abandoned streams', 250, async () => {
      const passing = new IdService(node.address, credentials.createInsecure(), {
        'grpc.use_local_subchannel_pool': 1,
      });
      const stream = passing.stream().on('error', () => {});
      for (const count of [1, 5_000, 5_000]) stream.write({ keyspace: 'events', count });
      await once(stream, 'data').finally(() => {
        stream.cancel();
        passing.close();
      });
      return 0;
    });
    repeat('scrapes and status', 2_000, async () => {
      await Promise.all([get('/metrics'), get('/readyz'), node.status()]);
      return 0;
    });
  }

  /** `act` resolves with how many IDs it got. */
  private repeat(what: string, pauseMs: number, act: () => Promise<number>) {
    const loop = async () => {
      let [tried, unavailable] = [0, 0];
      for (; this.running; tried++) {
        try {
          const count = await act();
          this.ids += count;
          this.calls++;
        } catch (error) {
          if (!/UNAVAILABLE/.test(`${error.code} ${error.message}`)) return `${what}: ${error.message}`;
          unavailable++;
        }
        await delay(pauseMs);
      }
      if (unavailable > 1 + tried * MAX_UNAVAILABLE_SHARE)
        return `${what}: ${unavailable} of ${tried} calls were unavailable`;
    };
    this.loops.push(loop());
  }
}
