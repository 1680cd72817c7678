#!/bin/sh
# Installs PostgreSQL, and in this folder the ORMs. The SQLAlchemy recipe uses the stubs of the Python example.
set -eu
cd "$(dirname "$0")"
ensure=../../../scripts/ensure.sh

$ensure '/usr/lib/postgresql/*/bin/initdb /opt/homebrew/opt/postgresql*/bin/initdb /usr/local/opt/postgresql*/bin/initdb' postgresql postgresql@17
$ensure python3 python3
python3 -c 'import ensurepip' 2>/dev/null || $ensure '/usr/lib/python3*/ensurepip' python3-venv

npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
../../../examples/python/build.sh
python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
