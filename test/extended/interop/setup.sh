#!/bin/sh
# Builds the examples as their users would, and grpcurl.
set -eu
cd "$(dirname "$0")/../../.."

scripts/ensure.sh python3 python3
python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure.sh '/usr/lib/python3*/ensurepip' python3-venv
scripts/ensure.sh go golang-go go
scripts/ensure.sh protoc protobuf-compiler protobuf
scripts/ensure.sh javac default-jdk-headless openjdk
scripts/ensure.sh mvn maven

for language in python go java; do
  echo "Building examples/$language." >&2
  "examples/$language/build.sh"
done
[ -x .cache/bin/grpcurl ] || GOBIN="$PWD/.cache/bin" go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3
