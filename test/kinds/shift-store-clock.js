// Preloaded after offset-clock.js. ZooKeeper's clock cannot be set, so this node reads it with its own offset.
const { ZooKeeperStore } = require('../../dist/store/zookeeper/zookeeper-store');

const { commit } = ZooKeeperStore.prototype;
ZooKeeperStore.prototype.commit = async function (...args) {
  const outcomes = await commit.apply(this, args);
  const offsetMs = Math.round(Date.now() - performance.timeOrigin - performance.now());
  // Only a set has a time. A node that lost the race for /clock reads the time of its second operation.
  return outcomes.map((outcome) =>
    outcome.modifiedMs === undefined ? outcome : { ...outcome, modifiedMs: outcome.modifiedMs + offsetMs },
  );
};
