"""For each line of input, prints the next ID of a buffer of two, or "error".

The line "fork" asks a forked child, and the line "exit" ends the program after its answer.
"""

import os
import sys

import grpc
from id_buffer import IdBuffer
from idmint.v1.id_service_pb2_grpc import IdServiceStub

ids = IdBuffer(IdServiceStub(grpc.insecure_channel(sys.argv[1])), sys.argv[2], 2)


def answer():
    try:
        print(ids.next(), flush=True)
    except grpc.RpcError:
        print("error", flush=True)
    except RuntimeError as error:
        print(error, flush=True)


for line in sys.stdin:
    if line != "fork\n":
        answer()
        if line == "exit\n":
            break
    elif os.fork() == 0:
        answer()
        os._exit(0)
