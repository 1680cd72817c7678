import { cleanUp } from '../../support/process';
import { testCompose } from './compose-suite';
import { buildImage, type Image } from './image';
import { testImage } from './image-suite';
import { testPods } from './kubernetes-suite';

// The suites run from one file, so that the image is built once and their servers do not compete for the processors.
const image = {} as Image;

jest.setTimeout(300_000);
beforeAll(() => {
  Object.assign(image, buildImage());
}, 900_000);
afterAll(cleanUp);

describe('the image', () => testImage(image));
describe.each(['overlays/default', 'overlays/full'])('pods of %s', (overlay) => testPods(image, overlay));
describe('compose.yaml', () => testCompose(image));
