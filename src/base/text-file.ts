import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { IdmintError, messageOf } from './errors';

/**
 * Reads a user's file as UTF-8, and removes a byte order mark.
 * @param stdin whether "-" means standard input
 */
export async function readText(file: string, { stdin = false } = {}): Promise<string> {
  const refuse = (why: string): never => {
    throw new IdmintError('INVALID_REQUEST', `cannot read ${file}: ${why}`);
  };
  const reading = stdin && file === '-' ? buffer(process.stdin) : readFile(file);
  const bytes = await reading.catch((error: unknown) => refuse(messageOf(error).replace(/,.*/, '')));
  // No format that idmint reads allows a zero byte, and UTF-16 has one in each ASCII character.
  if (bytes.includes(0))
    refuse("it is not UTF-8 text; if it is UTF-16, as Windows PowerShell's > writes it, save it as UTF-8");
  return new TextDecoder().decode(bytes);
}

export async function* linesOf(file: string): AsyncGenerator<string> {
  const input = createReadStream(file);
  try {
    yield* createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY });
  } finally {
    input.destroy();
  }
}
