#!/bin/sh
# Installs Redis, Chromium, idmint 0.1.0, and the Redis client of each language as its users would.
set -eu
cd "$(dirname "$0")/../../.."

scripts/ensure.sh redis-server redis-server redis
scripts/ensure.sh openssl openssl
scripts/ensure.sh python3 python3
python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure.sh '/usr/lib/python3*/ensurepip' python3-venv
scripts/ensure.sh go golang-go go
scripts/ensure.sh javac default-jdk-headless openjdk
scripts/ensure.sh mvn maven
[ -n "${CHROMIUM:-}" ] || scripts/ensure.sh chromium chromium
test/extended/released/setup.sh
test/extended/redis-clients/programs/build.sh
