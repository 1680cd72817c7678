import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import RedisParser from 'redis-parser';
import { onCleanUp } from './process';

/** A command as its words, or as one text with spaces between them. */
export type Command = string | (string | Buffer)[];

export function encode(...commands: Command[]) {
  return Buffer.concat(
    commands.flatMap((command) => {
      const words = (typeof command === 'string' ? command.split(' ') : command).map((word) =>
        Buffer.from(word),
      );
      const parts = words.flatMap((word) => [`$${word.length}\r\n`, word, '\r\n']);
      return [`*${words.length}\r\n`, ...parts].map((part) => Buffer.from(part));
    }),
  );
}

export function socketTo(port: number) {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true }).on('error', () => {});
  onCleanUp(() => socket.destroy());
  return socket;
}

/** Sends bytes, and resolves with all that comes back until the server hangs up, one character for each byte. */
export async function untilHangUp(port: number, bytes: string | Buffer) {
  const socket = socketTo(port);
  socket.write(bytes);
  return (await buffer(socket)).toString('latin1');
}

/** A bare RESP2 client. Integers come as bigints, and errors as their text with "-" in front. */
export function respClient(target: number | Socket) {
  const socket = typeof target === 'number' ? socketTo(target) : target;
  const replies = [];
  const plain = (reply) => {
    if (reply instanceof Error) return `-${reply.message}`;
    if (Array.isArray(reply)) return reply.map(plain);
    return typeof reply === 'string' ? BigInt(reply) : (reply?.toString() ?? null);
  };
  const take = (reply) => replies.push(plain(reply));
  const parser = new RedisParser({
    returnReply: take,
    returnError: take,
    returnBuffers: true,
    stringNumbers: true,
  });
  socket.on('data', (chunk) => {
    parser.execute(chunk);
    socket.emit('replies');
  });
  const closed = new Promise((resolve) =>
    socket.once('close', resolve).once('close', () => socket.emit('replies')),
  );
  /** Resolves with the next replies, or with fewer if the connection closes. */
  const receive = async (count: number) => {
    while (replies.length < count && !socket.closed) await once(socket, 'replies').catch(() => {});
    return replies.splice(0, count);
  };
  /** Sends the commands as one pipeline. */
  const ask = (...commands: Command[]) => {
    socket.write(encode(...commands));
    return receive(commands.length);
  };
  return { socket, closed, receive, ask };
}

export const times = <T>(count: number, value: T): T[] => new Array(count).fill(value);
export const numbers = (first: number, count: number) =>
  Array.from({ length: count }, (_, i) => BigInt(first + i));
