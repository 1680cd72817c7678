#!/bin/sh
# Installs gRPC in .venv, and generates the stubs in idmint/.
set -eu
cd "$(dirname "$0")"

python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
.venv/bin/python -m grpc_tools.protoc -I ../../proto --python_out=. --grpc_python_out=. idmint/v1/id_service.proto
