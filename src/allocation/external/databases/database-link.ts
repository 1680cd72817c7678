import type { Clock } from '../../../base/environment';
import { IdmintError, messageOf, quote } from '../../../base/errors';
import { Mutex } from '../../../base/mutex';
import { max } from '../../../base/spans';
import type { CounterLocation } from '../../../formats/counter-location';
import {
  type Addition,
  type Change,
  type Connection,
  type CounterReading,
  type Database,
  type Driver,
  LOCK_WAIT_SECONDS,
  OutcomeUnknown,
  onlyNumber,
  unusable,
} from './database';

/** The time limit of a call, including any connecting. A call also waits at most this long for its turn. */
const DEADLINE_MS = 3_000;
/** An idle connection is closed after this time, because firewalls silently drop idle connections. */
const IDLE_MS = 30_000;

/** The number that `amount` was added to. idmint may use the numbers above it only if the counter has passed them. */
function baseOf(
  counter: CounterLocation,
  { amount, least, most }: Addition,
  change: Change,
): bigint | undefined {
  if (change.before.length === 0) return undefined;
  const [before, after] = [onlyNumber(counter, change.before), onlyNumber(counter, change.after)];
  const base = max(before, least);
  if (before > most)
    throw unusable(
      counter,
      `the database added to it although it held ${before}, which is above the limit of ${most}`,
    );
  if (after < base + amount) {
    throw unusable(
      counter,
      `it holds ${after} after idmint set it to ${base + amount}; see whether a trigger or rule changes it`,
    );
  }
  return base;
}

/** SQLSTATE classes and Redis errors that blame the counter or the rights to it, so that waiting will not help. */
const REFUSALS = /^((0A|22|23|3F|42|44|45|55|P0)\w{3}|ER_CHECK_CONSTRAINT_VIOLATED|WRONGTYPE|NOPERM|ERR)$/;
/** Errors that prove that the database changed nothing: a lock, a deadlock, its own timeout, or being read-only. */
const NOT_CARRIED_OUT =
  /^(55P03|ER_LOCK_WAIT_TIMEOUT|40P01|40001|57014|25006|READONLY|ER_OPTION_PREVENTS_STATEMENT)$/;
const CAUSES: readonly [RegExp, string][] = [
  [/^(28\w{3}|WRONGPASS|NOAUTH)$/, 'it refuses the user or password'],
  [/^(3D000|ER_BAD_DB_ERROR)$/, 'the server has no such database'],
  [/^(55P03|ER_LOCK_WAIT_TIMEOUT)$/, `the counter stayed locked for ${LOCK_WAIT_SECONDS} s`],
  [/^(25006|READONLY|ER_OPTION_PREVENTS_STATEMENT)$/, 'it is read-only'],
  [/^HANDSHAKE_NO_SSL_SUPPORT$/, 'it does not offer TLS'],
  [/^ER_SECURE_TRANSPORT_REQUIRED$/, 'it requires TLS'],
  [/SSL|TLS|CERT|SIGNATURE/, "TLS failed; check the server's certificate and its authority"],
  [/^PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED$/, 'logging in needs TLS or its public key'],
];

function codesOf(error: unknown): string[] {
  const { sqlState, code } = error as { sqlState?: string; code?: string };
  const message = messageOf(error);
  // Redis 6 wraps the error of a command in a script: "ERR Error running script (...): -READONLY You can't ...".
  const redis = /^ERR Error running script .*: -([A-Z]{3,}) /.exec(message) ?? /^([A-Z]{3,}) /.exec(message);
  // The pg driver has no error code for this case.
  const noTls = message === 'The server does not support SSL connections' && 'HANDSHAKE_NO_SSL_SUPPORT';
  return [code, sqlState, redis?.[1], noTls].filter((each) => typeof each === 'string');
}

/** A database that is connected to when it is needed, with a deadline on every call. */
export class DatabaseLink implements Database {
  private readonly turn = new Mutex();
  private connection?: Connection;
  private cancelIdle?: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly name: string,
    private readonly driver: Driver,
    private readonly url: string,
  ) {}

  read(counter: CounterLocation): Promise<CounterReading> {
    return this.call(counter, (connection) => connection.read(counter));
  }

  add(counter: CounterLocation, addition: Addition): Promise<bigint | undefined> {
    return this.call(counter, async (connection) =>
      baseOf(counter, addition, await connection.add(counter, addition, true)),
    );
  }

  setToMaximum(counter: CounterLocation, { value, highest }: CounterReading): Promise<boolean> {
    const addition = { amount: 0n, least: highest, most: value };
    return this.call(counter, async (connection) => {
      // This is checked before the commit, because a trigger may wrap large numbers round.
      // The counter's other writers would then start again from a low number.
      const base = baseOf(counter, addition, await connection.add(counter, addition, false));
      await connection.commit?.();
      return base !== undefined;
    });
  }

  reconnect(): void {
    void this.turn.run(async () => this.disconnect());
  }

  private async call<T>(counter: CounterLocation, send: (connection: Connection) => Promise<T>): Promise<T> {
    const { clock, driver } = this;
    if (driver.hasTables && !counter.table)
      throw unusable(counter, 'a counter in an SQL database needs --table and its columns, or --preset leaf');
    if (!driver.hasTables && counter.table) throw unusable(counter, 'Redis has no tables');
    const askedMs = clock.monotonicMs();
    return this.turn.run(async () => {
      if (clock.monotonicMs() - askedMs > DEADLINE_MS) throw this.timedOut();
      this.cancelIdle?.();
      let cancelDeadline = (): void => undefined;
      const deadline = new Promise<never>((_, reject) => {
        cancelDeadline = clock.after(DEADLINE_MS, () => reject(this.timedOut()), true);
      });
      let connected = false;
      try {
        const connection = this.connection ?? (await Promise.race([this.connect(), deadline]));
        connected = true;
        return await Promise.race([send(connection), deadline]);
      } catch (error) {
        // Disconnecting rolls back an open transaction, and gets away from a server that a failover has demoted.
        this.disconnect();
        const failure = error instanceof IdmintError ? error : this.explain(error, connected && counter);
        const known =
          !connected ||
          failure.code !== 'UNAVAILABLE' ||
          codesOf(error).some((code) => NOT_CARRIED_OUT.test(code));
        throw known ? failure : new OutcomeUnknown(failure.reason, failure.message);
      } finally {
        cancelDeadline();
        this.cancelIdle = clock.after(IDLE_MS, () => this.disconnect());
      }
    });
  }

  private async connect(): Promise<Connection> {
    const connection = this.driver.connection(this.url, () => {
      if (this.connection === connection) this.disconnect();
    });
    this.connection = connection;
    await connection.open();
    return connection;
  }

  private disconnect(): void {
    const { connection } = this;
    this.connection = undefined;
    connection?.destroy();
  }

  /**
   * A driver's own message may hold any part of the URL, so only its code is passed on.
   * @param asked the counter, if the failure came after connecting
   */
  private explain(error: unknown, asked: CounterLocation | false): IdmintError {
    const codes = codesOf(error);
    const cause = CAUSES.find(([pattern]) => codes.some((each) => pattern.test(each)))?.[1];
    if (asked && !cause && codes.some((each) => REFUSALS.test(each)))
      return unusable(asked, `the database says ${quote(messageOf(error))}`);
    const fallback = asked ? 'a call failed' : 'connecting failed';
    return this.unavailable(`${cause ?? fallback}${codes[0] ? ` (${codes[0]})` : ''}`);
  }

  private timedOut(): IdmintError {
    return this.unavailable(`it did not answer within ${DEADLINE_MS / 1000} s`);
  }

  private unavailable(why: string): IdmintError {
    return new IdmintError('DATABASE_UNAVAILABLE', `the database ${quote(this.name)} is unavailable: ${why}`);
  }
}
