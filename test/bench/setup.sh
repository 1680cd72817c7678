#!/bin/sh
set -eu
ensure="$(dirname "$0")/../../scripts/ensure.sh"

[ "$(uname)" = Linux ] && [ "$(nproc)" -ge 2 ] || { echo "the benchmark needs Linux and two cores" >&2; exit 1; }
"$ensure" taskset util-linux
"$ensure" h2load nghttp2-client
"$ensure" jcmd default-jdk-headless
"$ensure" redis-server redis-server
"$ensure" '/usr/lib/postgresql/*/bin/postgres' postgresql
