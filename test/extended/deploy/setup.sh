#!/bin/sh
# Fetches into .cache/deploy what the tests of deploy/ need: kustomize, Compose, the image's version
# of Node.js, and the schemas of Kubernetes and of the Prometheus Operator. Fetches ZooKeeper 3.9 too.
set -eu
cd "$(dirname "$0")/../../.."

cache=$PWD/.cache/deploy
node_version=$(sed -n 's/^FROM node:\([0-9]*\).*/\1/p' deploy/Dockerfile | head -n 1)

if ! "$cache/tools/bin/node" --version 2>/dev/null | grep -q "^v$node_version\."; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed, to install kustomize, Compose and Node.js from conda-forge" >&2
    exit 1
  fi
  rm -rf "$cache/tools"
  micromamba create -q -y -p "$cache/tools" -c conda-forge kustomize docker-compose "nodejs=$node_version"
fi

# unpack NAME MODULE@VERSION DIRECTORY
unpack() {
  [ ! -d "$cache/$1" ] || return 0
  scripts/ensure.sh go golang-go go
  GOFLAGS=-modcacherw GOMODCACHE=$cache/go go mod download "$2"
  mv "$cache/go/$2/$3" "$cache/$1"
  rm -rf "$cache/go"
}
unpack kubernetes k8s.io/kubernetes@v1.34.1 api/openapi-spec
unpack operator github.com/prometheus-operator/prometheus-operator@v0.85.0 example/prometheus-operator-crd

scripts/ensure.sh promtool prometheus
test/extended/zookeeper-3.9/setup.sh
