#!/bin/sh
# Makes sure that the database servers and their tools are installed. The tests start their own servers.
set -eu

ensure="$(dirname "$0")/../../../scripts/ensure.sh"

"$ensure" '/usr/lib/postgresql/*/bin/initdb /opt/homebrew/opt/postgresql*/bin/initdb /usr/local/opt/postgresql*/bin/initdb' postgresql postgresql@17
"$ensure" mariadb-install-db mariadb-server mariadb
"$ensure" redis-server redis-server redis
"$ensure" curl curl
"$ensure" openssl openssl

# Debian has neither MySQL nor Redis 6, the oldest Redis that idmint supports.
cache=$(cd "$(dirname "$0")/../../.." && pwd)/.cache/databases
if [ ! -x "$cache/bin/mysqld" ] || [ ! -x "$cache/bin/redis-server" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed, to install MySQL 8.4 and Redis 6 from conda-forge" >&2
    exit 1
  fi
  rm -rf "$cache"
  micromamba create -q -y -p "$cache" -c conda-forge mysql-server=8.4 redis-server=6
fi
