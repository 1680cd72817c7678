#!/bin/sh
# Runs the store's tests against Apache's own build of ZooKeeper.
set -eu
cd "$(dirname "$0")/../../.."

test/extended/zookeeper-3.9/setup.sh
version=$(sed -n 's|.*/zookeeper-\([0-9.]*\)\.jar$|\1|p' test/extended/zookeeper-3.9/jars.sha256)

ZOOKEEPER_CLASSPATH="$PWD/.cache/zookeeper-3.9/*" ZOOKEEPER_VERSION=$version \
  exec node_modules/.bin/jest test/extended/zookeeper-3.9 test/store "$@"
