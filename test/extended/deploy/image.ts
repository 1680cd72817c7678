import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { cleanEnv, ROOT, tempDirectory } from '../../support/process';
import { TOOLS } from './tools';

export interface Image {
  /** The directory that stands for "/". */
  root: string;
  workdir: string;
  env: Record<string, string>;
  user?: string;
  entrypoint: string[];
  cmd: string[];
  exposed: number[];
}

function linesOf(file: string) {
  const lines = readFileSync(join(ROOT, 'deploy', file), 'utf8').split('\n');
  return lines.filter((line) => line && !line.startsWith('#'));
}

/** One that a user other than this one can enter. */
export function openDirectory() {
  const directory = tempDirectory();
  chmodSync(directory, 0o755);
  return directory;
}

/** The last rule that matches decides. Rules are "*" or plain paths. */
function inContext(path: string) {
  const rule = linesOf('Dockerfile.dockerignore').findLast(
    (line) => line === '*' || `${path}/`.startsWith(`${line.replace(/^!/, '')}/`),
  );
  return rule?.startsWith('!') ?? true;
}

/** Node.js of the image's major version stands in for the base image. */
function baseImage(): Image {
  const root = openDirectory();
  const local = join(root, 'usr/local');
  mkdirSync(join(local, 'bin'), { recursive: true });
  const programs = ['node', 'npm'].map((name) => join(TOOLS, 'bin', name));
  execFileSync('cp', ['-a', ...programs, join(local, 'bin')]);
  execFileSync('cp', ['-a', join(TOOLS, 'lib'), local]);
  const env = { PATH: `${local}/bin:/usr/bin:/bin` };
  return { root, workdir: '/', env, entrypoint: [], cmd: [], exposed: [] };
}

/** Carries out deploy/Dockerfile in directories, and fails on an instruction that it does not know. */
export function buildImage() {
  const stages = new Map<string, Image>();
  let image: Image;
  const inside = (path: string) => join(image.root, resolve(image.workdir, path));
  const steps: Record<string, (words: string[], text: string) => unknown> = {
    FROM([, , name]) {
      image = baseImage();
      stages.set(name, image);
    },
    WORKDIR([path]) {
      image.workdir = path;
      mkdirSync(inside('.'), { recursive: true });
    },
    COPY(words) {
      const stage = stages.get(/^--from=(.*)/.exec(words[0])?.[1] ?? '');
      const target = words.pop() as string;
      for (const source of words.slice(stage ? 1 : 0)) {
        const to = inside(target.endsWith('/') ? join(target, source.replace(/.*\//, '')) : target);
        const filter = (path: string) => Boolean(stage) || inContext(relative(ROOT, path));
        cpSync(join(stage?.root ?? ROOT, source), to, { recursive: true, verbatimSymlinks: true, filter });
      }
    },
    RUN(_, text) {
      let script = text.replace(/(?<=^|[\s=])\//g, `${image.root}/`);
      // Only root can give files away.
      if (process.getuid?.() !== 0) script = script.replace(/ -[og] \d+/g, '');
      execFileSync('sh', ['-c', script], {
        cwd: inside('.'),
        env: { ...cleanEnv(), ...image.env },
        stdio: 'pipe',
      });
    },
    ENV: (words) => Object.assign(image.env, Object.fromEntries(words.map((word) => word.split(/=(.*)/)))),
    USER: ([user]) => Object.assign(image, { user }),
    EXPOSE: (ports) => image.exposed.push(...ports.map(Number)),
    ENTRYPOINT: (_, text) => Object.assign(image, { entrypoint: JSON.parse(text) }),
    CMD: (_, text) => Object.assign(image, { cmd: JSON.parse(text) }),
  };
  for (const line of linesOf('Dockerfile')) {
    const [instruction, ...words] = line.split(' ');
    if (!steps[instruction]) throw new Error(`this test cannot carry out: ${line}`);
    steps[instruction](words, words.join(' '));
  }
  return image;
}

export const contextOf = (directory: string) =>
  readdirSync(join(ROOT, directory))
    .map((name) => join(directory, name))
    .filter(inContext);
