import { createInterface } from 'node:readline';

/** Whether a person can see a question and answer it. A script cannot, and must not be kept waiting. */
export const canAsk = (): boolean => process.stdin.isTTY && process.stderr.isTTY;

/** Rejects unless the answer is yes. The question goes to standard error, so that the output can be piped. */
export async function confirm(question: string): Promise<void> {
  process.stderr.write(`${question} [y/N] `);
  for await (const answer of createInterface({ input: process.stdin })) {
    if (/^y(es)?$/i.test(answer.trim())) return;
    break;
  }
  throw new Error('the answer was not yes, so nothing was changed');
}
