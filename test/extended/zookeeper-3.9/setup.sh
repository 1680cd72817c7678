#!/bin/sh
# Fetches Apache's own build of ZooKeeper from Maven Central into .cache/zookeeper-3.9.
set -eu
cd "$(dirname "$0")/../../.."

jars="$PWD/.cache/zookeeper-3.9"
repository=${MAVEN_REPOSITORY:-https://repo.maven.apache.org/maven2}

scripts/ensure.sh java default-jre-headless openjdk
scripts/ensure.sh curl curl
scripts/ensure.sh openssl openssl
mkdir -p "$jars"

while read -r digest path; do
  jar="$jars/${path##*/}"
  [ -f "$jar" ] || curl --fail --silent --show-error --location --retry 3 --output "$jar" "$repository/$path"
  if [ "$(openssl dgst -sha256 -r "$jar" | cut -d ' ' -f 1)" != "$digest" ]; then
    rm -f "$jar"
    echo "$path does not match its checksum in jars.sha256; run this again to download it anew" >&2
    exit 1
  fi
done <test/extended/zookeeper-3.9/jars.sha256
