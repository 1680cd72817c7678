#!/bin/sh
# Makes sure that there is a ZooKeeper where test/support/zookeeper-server.ts looks for one.
set -eu

ensure="$(dirname "$0")/ensure.sh"

if [ -n "${ZOOKEEPER_CLASSPATH:-}" ]; then
  exec "$ensure" java default-jre-headless openjdk
fi
exec "$ensure" '/usr/share/java/zookeeper.jar /opt/homebrew/opt/zookeeper /usr/local/opt/zookeeper /home/linuxbrew/.linuxbrew/opt/zookeeper' zookeeper
