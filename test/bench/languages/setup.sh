#!/bin/sh
# Builds the examples, and beside them the callers of each language with its Redis client.
set -eu
cd "$(dirname "$0")"

../setup.sh
../../extended/interop/setup.sh
python3 -m venv python/.venv
python/.venv/bin/pip install --quiet --disable-pip-version-check -r python/requirements.txt
go -C go build -o target/ ./...
mvn --batch-mode --quiet --file java/pom.xml dependency:copy-dependencies
