"""For each line of input, prints the next ID of a buffer of two, or "error".

The line "rest" first waits for the fetch ahead, "fork" asks a forked child, and "exit" ends the program after its
answer.
"""

import os
import sys
import threading

import grpc
from id_buffer import IdBuffer
from idmint.v1.id_service_pb2_grpc import IdServiceStub

ids = IdBuffer(IdServiceStub(grpc.insecure_channel(sys.argv[1])), sys.argv[2], 2)


def answer():
    try:
        print(ids.next(), flush=True)
    except (grpc.RpcError, ValueError):
        print("error", flush=True)
    except RuntimeError as error:
        print(error, flush=True)


for line in sys.stdin:
    if line == "rest\n":
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.main_thread():
                thread.join()
    if line != "fork\n":
        answer()
        if line == "exit\n":
            break
    elif os.fork() == 0:
        answer()
        os._exit(0)
