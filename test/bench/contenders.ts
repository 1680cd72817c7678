import { fork } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { IdService } from '../../dist/protocol/id-service';
import type { NodeProcess } from '../support/nodes';
import { onCleanUp, run, tempDirectory } from '../support/process';
import { percentiles } from './load/closed-loop';

export const SERVER_CORE = '0';
export const LOAD_CORE = '1';

/** Rates are a second, times in milliseconds. */
export interface Result {
  calls: number;
  ids: number;
  p50?: number;
  p99?: number;
  p999?: number;
  max?: number;
}

export type Measure = (request: { seconds: number; [setting: string]: unknown }) => Promise<Result>;

/** One of the loads in load/, in a process on the load's core. */
export function load(name: string, settings: object): Measure {
  const child = fork(join(__dirname, 'load/main.js'), [name, JSON.stringify(settings)], {
    execPath: 'taskset',
    execArgv: ['-c', LOAD_CORE, process.execPath],
  });
  onCleanUp(() => child.kill());
  return (request) =>
    new Promise((resolve, reject) => {
      const died = () => reject(new Error(`the load ${name} failed`));
      child.once('exit', died).once('message', (result) => {
        child.off('exit', died);
        resolve(result as Result);
      });
      child.send(request);
    });
}

async function onLoadCore(command: string[]) {
  const { code, stdout, stderr } = await run(['taskset', '-c', LOAD_CORE, ...command]);
  if (code !== 0) throw new Error(`${command[0]} failed: ${stderr}`);
  return stdout;
}

/** For tools that take a number of calls: each run is sized by the one before. */
function bySize(runCalls: (calls: number) => Promise<Result>): Measure {
  let rate = 5_000;
  return async ({ seconds }) => {
    const result = await runCalls(Math.ceil((rate * seconds) / 1000) * 1000);
    rate = result.calls;
    return result;
  };
}

/** A sequence keyspace whose movement shows that every call got its own IDs. */
export interface Witness {
  node: NodeProcess;
  keyspace: string;
}

function h2load(args: string[], count: number, witness?: Witness): Measure {
  const logFile = join(tempDirectory(), 'log');
  const position = async () => (witness ? Number(await witness.node.cli('next', witness.keyspace)) : 0);
  return bySize(async (calls) => {
    rmSync(logFile, { force: true });
    const before = await position();
    const output = await onLoadCore(['h2load', '-n', `${calls}`, '--log-file', logFile, ...args]);
    if (!output.includes(`${calls} 2xx`)) throw new Error(`not every call was answered:\n${output}`);
    const issued = (await position()) - before - 1;
    if (witness && issued !== calls * count)
      throw new Error(`${calls} calls moved the sequence by ${issued}`);
    const rate = Number(/([\d.]+) req\/s/.exec(output)?.[1]);
    const lines = readFileSync(logFile, 'utf8').trim().split('\n');
    return {
      calls: rate,
      ids: rate * count,
      ...percentiles(lines.map((line) => Number(line.split('\t')[2]) / 1000)),
    };
  });
}

/** 100 calls at a time, on 4 connections. */
export function grpcNext(address: string, count: number, witness?: Witness): Measure {
  const message = IdService.service.Next.requestSerialize({
    keyspace: witness?.keyspace ?? 'default',
    count,
  });
  const file = join(tempDirectory(), 'request');
  writeFileSync(file, Buffer.concat([Buffer.of(0, 0, 0, 0, message.length), message]));
  const headers = ['-H', 'content-type: application/grpc', '-H', 'te: trailers'];
  return h2load(
    ['-c4', '-m25', '-d', file, ...headers, `http://${address}${IdService.service.Next.path}`],
    count,
    witness,
  );
}

/** 100 connections. */
export function httpNext(address: string, witness?: Witness): Measure {
  const url = `http://${address}/v1/keyspaces/${witness?.keyspace ?? 'default'}/ids`;
  return h2load(['--h1', '-c100', '-m1', '-H', ':method: POST', '-H', 'content-length: 0', url], 1, witness);
}

/**
 * INCR by redis-benchmark, on 50 connections.
 * @param keys if given, each command picks one of this many keys: benchmark:000000000000 and so on
 */
export function redisBenchmark(url: string, depth: number, keys?: number): Measure {
  const { port, password } = new URL(url);
  const server = ['-p', port, '-a', password];
  const position = async () => Number(await onLoadCore(['redis-cli', ...server, 'INCR', 'benchmark']));
  return bySize(async (batches) => {
    const ids = batches * depth;
    const before = await position();
    const flags = [...server, '-n', `${ids}`, '-P', `${depth}`, '--csv'];
    const command = keys ? ['-r', `${keys}`, 'INCR', 'benchmark:__rand_int__'] : ['INCR', 'benchmark'];
    const output = await onLoadCore(['redis-benchmark', ...flags, ...command]);
    if (!keys && (await position()) - before <= ids)
      throw new Error('Redis counted fewer than were asked for');
    const [rate, , , p50, , p99] = JSON.parse(`[${output.trim().split('\n').at(-1)}]`)
      .slice(1)
      .map(Number);
    return { calls: rate / depth, ids: rate, p50, p99 };
  });
}
