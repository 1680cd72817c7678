import { type Environment, systemClock, systemRandom } from '../../dist/base/environment';

const ignore = () => {};

/** The real clock and randomness, with no log. */
export const quietEnv: Environment = {
  clock: systemClock,
  random: systemRandom,
  log: { debug: ignore, info: ignore, warn: ignore, error: ignore },
};
