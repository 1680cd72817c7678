#!/bin/sh
# Makes sure that there is a ZooKeeper where test/support/zookeeper-server.ts looks for one.
set -eu

fail() {
  echo "$1; install ZooKeeper and Java, and set ZOOKEEPER_CLASSPATH to ZooKeeper's jars" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null 2>&1
}

installed() {
  if [ -f /usr/share/java/zookeeper.jar ] && has java; then return 0; fi
  for prefix in /opt/homebrew /usr/local /home/linuxbrew/.linuxbrew; do
    if [ -d "$prefix/opt/zookeeper/libexec" ]; then return 0; fi
  done
  return 1
}

if [ -n "${ZOOKEEPER_CLASSPATH:-}" ]; then
  has java || fail "ZOOKEEPER_CLASSPATH is set, but java is not on the PATH"
  exit 0
fi
if installed; then exit 0; fi

if has apt-get; then
  as_root=
  if [ "$(id -u)" -ne 0 ]; then
    has sudo || fail "ZooKeeper is missing, and installing it takes root or sudo"
    as_root=sudo
  fi
  echo "Installing Debian's zookeeper package${as_root:+ with sudo}; it starts no service." >&2
  # One broken source fails the update without keeping the package from installing.
  $as_root apt-get update -qq >&2 || true
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends zookeeper >&2 ||
    fail "apt-get could not install zookeeper"
elif has brew; then
  echo "Installing Homebrew's zookeeper; it starts no service." >&2
  brew install zookeeper >&2 || fail "brew could not install zookeeper"
else
  fail "ZooKeeper is missing, and there is neither apt-get nor brew"
fi

installed || fail "ZooKeeper was installed, but not in a known place"
