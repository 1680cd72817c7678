#!/bin/sh
# Builds each release in releases.txt from git, with its own dependencies, in .cache/released/VERSION.
set -eu
cd "$(dirname "$0")/../../.."

while read -r version commit; do
  directory=.cache/released/$version
  [ ! -f "$directory/built-$commit" ] || continue
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "this clone lacks the commit of idmint $version; fetch the whole history with: git fetch --unshallow" >&2
    exit 1
  fi
  rm -rf "$directory"
  mkdir -p "$directory"
  git archive "$commit" package.json package-lock.json tsconfig.json proto src | tar -x -C "$directory"
  (cd "$directory" && npm ci --ignore-scripts --no-audit --no-fund && npm run --silent build) </dev/null
  touch "$directory/built-$commit"
done <test/extended/released/releases.txt
