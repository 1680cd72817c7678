import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/process';
import { type Image, openDirectory } from './image';

/** The distribution's ZooKeeper stands in for the official image. */
export const debianZooKeeper = (): Image => ({
  root: '/usr/share/zookeeper',
  workdir: '/',
  env: { PATH: '/usr/share/zookeeper/bin:/usr/bin:/bin' },
  entrypoint: [],
  cmd: [],
  exposed: [],
});

/** The official image's version, under the distribution's start script. Of two class paths Java takes the later. */
export function apacheZooKeeper(): Image {
  const directory = openDirectory();
  cpSync(join(ROOT, '.cache/zookeeper-3.9'), directory, { recursive: true });
  const jars = readdirSync(directory).map((name) => join(directory, name));
  const image = debianZooKeeper();
  return { ...image, env: { ...image.env, SERVER_JVMFLAGS: `-cp ${jars.join(':')}` } };
}
