#!/bin/sh
# Installs the client libraries beside these programs, and compiles the one in Go.
set -eu
cd "$(dirname "$0")"

npm ci --ignore-scripts --silent
python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
mvn --batch-mode --quiet dependency:copy-dependencies
go build
