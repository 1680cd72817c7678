import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { onCleanUp } from './process';
import { startProxy } from './proxy';

/**
 * A proxy that only delays replies, on a thread of its own.
 * On the test's thread, the time that it takes to make thousands of calls would be added to the delay.
 */
export async function slowLinkTo(port: number) {
  const shared = new Int32Array(new SharedArrayBuffer(4));
  const script = `require(${JSON.stringify(require.resolve('tsx/cjs'))}); require(${JSON.stringify(__filename)});`;
  const worker = new Worker(script, { eval: true, workerData: { slowLink: { port, shared } } });
  onCleanUp(() => worker.terminate());
  const [address] = await once(worker, 'message');
  return { address: address as string, delayBy: (delayMs: number) => void Atomics.store(shared, 0, delayMs) };
}

if (!isMainThread && workerData?.slowLink) {
  const { port, shared } = workerData.slowLink;
  startProxy(port).then((proxy) => {
    Object.defineProperty(proxy, 'delayMs', { get: () => Atomics.load(shared, 0) });
    parentPort?.postMessage(proxy.address);
  });
}
