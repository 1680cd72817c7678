"""Prints IDs: .venv/bin/python main.py TARGET KEYSPACE CALLS [THREADS]

Each ID takes one call. With THREADS, that many threads share a buffer instead, and each prints CALLS IDs.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from id_buffer import IdBuffer
from idmint.v1.id_service_pb2 import NextRequest
from idmint.v1.id_service_pb2_grpc import IdServiceStub


def call_for_each(stub: IdServiceStub, keyspace: str, calls: int) -> None:
    for _ in range(calls):
        answer = stub.Next(NextRequest(keyspace=keyspace), timeout=10)
        print((answer.ids or answer.text_ids)[0], flush=True)


def share_buffer(stub: IdServiceStub, keyspace: str, calls: int, threads: int) -> None:
    ids = IdBuffer(stub, keyspace, 1_000)
    with ThreadPoolExecutor(threads) as pool:
        for taken in pool.map(lambda _: [ids.next() for _ in range(calls)], range(threads)):
            print(*taken, sep="\n")


if len(sys.argv) not in (4, 5):
    sys.exit(__doc__)
target, keyspace, calls, *threads = sys.argv[1:]
service_config = Path("../service-config.json").read_text()

# One channel serves the whole process.
with grpc.insecure_channel(target, [("grpc.service_config", service_config)]) as channel:
    try:
        if threads:
            share_buffer(IdServiceStub(channel), keyspace, int(calls), int(threads[0]))
        else:
            call_for_each(IdServiceStub(channel), keyspace, int(calls))
    except grpc.RpcError as error:
        reason = dict(error.trailing_metadata() or ()).get("idmint-reason")
        sys.exit(f"{error.code().name} ({reason}): {error.details()}")
    except ValueError as error:
        sys.exit(str(error))
