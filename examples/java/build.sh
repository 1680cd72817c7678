#!/bin/sh
# Generates the stubs and compiles to target/classes, with the libraries in target/dependency.
set -eu
cd "$(dirname "$0")"

mvn --batch-mode --quiet compile dependency:copy-dependencies
