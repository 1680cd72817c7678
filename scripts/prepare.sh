#!/bin/sh
# npm's `prepare`: builds dist/ in a clone, also one that npm has made to install from a git URL.
set -eu

# For a global install from a git URL, npm links to its temporary clone and then deletes that.
if [ -n "${_PACOTE_NO_PREPARE_:-}" ] && [ "${npm_config_install_links:-}" != true ] &&
  { [ "${npm_config_global:-}" = true ] || [ "${npm_config_location:-}" = global ]; }; then
  echo "to install idmint globally from a git URL, add --install-links" >&2
  exit 1
fi

# A global install brings no build tools.
if [ ! -x node_modules/.bin/tsc ]; then
  npm ci --global=false --location=project --prefix "$PWD" --include=dev --ignore-scripts --no-dry-run >&2
fi
npm run --silent build
