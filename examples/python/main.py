"""Prints IDs, one call each: .venv/bin/python main.py TARGET KEYSPACE CALLS"""

import sys
from pathlib import Path

import grpc
from idmint.v1.id_service_pb2 import NextRequest
from idmint.v1.id_service_pb2_grpc import IdServiceStub

if len(sys.argv) != 4:
    sys.exit(__doc__)
target, keyspace, calls = sys.argv[1:]
service_config = Path("../service-config.json").read_text()

# One channel serves the whole process.
with grpc.insecure_channel(target, [("grpc.service_config", service_config)]) as channel:
    ids = IdServiceStub(channel)
    for _ in range(int(calls)):
        try:
            answer = ids.Next(NextRequest(keyspace=keyspace), timeout=10)
        except grpc.RpcError as error:
            reason = dict(error.trailing_metadata() or ()).get("idmint-reason")
            sys.exit(f"{error.code().name} ({reason}): {error.details()}")
        print((answer.ids or answer.text_ids)[0], flush=True)
