#!/bin/sh
# Makes sure that the database servers are installed. The tests start their own instances of them.
set -eu

ensure="$(dirname "$0")/../../../scripts/ensure.sh"

"$ensure" '/usr/lib/postgresql/*/bin/initdb /opt/homebrew/opt/postgresql*/bin/initdb /usr/local/opt/postgresql*/bin/initdb' postgresql postgresql@17
"$ensure" mariadb-install-db mariadb-server mariadb
"$ensure" redis-server redis-server redis
