import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, run, tempDirectory } from '../../support/process';
import { eventually } from '../../support/wait';
import { DEPLOYING, idmintIn, TOKENS } from './checks';
import { Container, Network } from './container';
import { contextOf, type Image } from './image';
import { PATIENCE } from './pods';

/** The image by itself. */
export function testImage(image: Image) {
  test('is built from the sources alone', () => {
    expect(contextOf('.').sort()).toEqual([
      'package-lock.json',
      'package.json',
      'proto',
      'src',
      'tsconfig.json',
    ]);
    expect(contextOf('src/protocol')).not.toContain('src/protocol/generated');
  });

  test('holds production dependencies only, and runs as a user other than root', () => {
    const app = join(image.root, image.workdir);
    expect(readdirSync(app).sort()).toEqual(['dist', 'node_modules', 'package.json', 'proto']);
    const { packages } = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8'));
    const installed = Object.keys(packages).filter((path) => existsSync(join(app, path, 'package.json')));
    expect(installed).toContain('node_modules/@grpc/grpc-js');
    expect(installed.filter((path) => packages[path].dev)).toEqual([]);
    expect(image.user).toMatch(/^[1-9]\d*:/);
  });

  test('with no settings refuses to count alone', async () => {
    const [program] = image.entrypoint;
    const env = { ...image.env, IDMINT_DATA_DIR: tempDirectory() };
    const { code, stderr } = await run([program, ...image.cmd], { env });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/beyond loopback.*--zookeeper/)]);
  });

  test('serves standalone only from a volume that init has prepared', async () => {
    const network = new Network();
    const container = new Container({
      ...{ image, network, address: network.add('server'), user: image.user },
      command: [...image.entrypoint, ...image.cmd, '--standalone', '--tokens', '/etc/idmint/tokens.yaml'],
      env: {},
      volumes: ['/var/lib/idmint'],
      files: { '/etc/idmint/tokens.yaml': TOKENS },
    });
    const expectRefusal = async () => {
      container.log = '';
      expect(await container.start().exited).toBe(1);
      expect(container.log).toMatch(/idmint init --data-dir/);
    };
    await expectRefusal();
    const [, init] = /^docker run .*idmint:[\d.]+ (.*)$/m.exec(DEPLOYING) as string[];
    expect(await container.exec(...image.entrypoint, ...init.split(' '))).toMatchObject({ code: 0 });
    container.start();
    expect(await eventually(() => idmintIn(container, 'next'), PATIENCE)).toMatch(/^\d+$/);
    await container.signal('SIGTERM');
    container.emptyVolume('/var/lib/idmint');
    await expectRefusal();
  });
}
