module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023' } }] },
  testTimeout: 60_000,
  // Most tests wait on real processes, so three run side by side even on two cores.
  maxWorkers: 3,
};
