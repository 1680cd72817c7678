#!/bin/sh
# Installs what the tests in this folder run.
set -eu

ensure="$(dirname "$0")/../../../scripts/ensure.sh"

"$ensure" prometheus prometheus
"$ensure" promtool promtool prometheus
[ -n "${CHROMIUM:-}" ] || "$ensure" chromium chromium
