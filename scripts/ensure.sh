#!/bin/sh
# ensure.sh WHAT DEBIAN_PACKAGE [HOMEBREW_FORMULA]
# Installs a package unless WHAT, a command or a pattern of paths, is there already.
set -eu

what=$1
package=$2
formula=${3:-$2}

has() {
  command -v "$1" >/dev/null 2>&1
}

present() {
  case $what in
    /*) for path in $what; do [ ! -e "$path" ] || return 0; done; return 1 ;;
    *) has "$what" ;;
  esac
}

fail() {
  echo "$package is needed, and $1" >&2
  exit 1
}

if present; then exit 0; fi

if has apt-get; then
  as_root=
  if [ "$(id -u)" -ne 0 ]; then
    has sudo || fail "installing it takes root or sudo"
    as_root=sudo
  fi
  echo "Installing Debian's $package package${as_root:+ with sudo}." >&2
  # One broken source fails the update without keeping the package from installing.
  $as_root apt-get update -qq >&2 || true
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$package" >&2 ||
    fail "apt-get could not install it"
elif has brew; then
  echo "Installing Homebrew's $formula." >&2
  brew install "$formula" >&2 || fail "brew could not install it"
else
  fail "there is neither apt-get nor brew to install it"
fi
