#!/bin/sh
# Generates the stubs in idmint/, and builds ./example. Needs Go and protoc.
set -eu
cd "$(dirname "$0")"

protoc -I ../../proto \
  --plugin=protoc-gen-go="$(go tool -n protoc-gen-go)" --go_out=paths=source_relative:. \
  --plugin=protoc-gen-go-grpc="$(go tool -n protoc-gen-go-grpc)" --go-grpc_out=paths=source_relative:. \
  idmint/v1/id_service.proto
go build
