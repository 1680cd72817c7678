"""Prints IDs a second: callers.py buffer|unary|redis TARGET THREADS WARM_UP_SECONDS SECONDS SIZE"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import redis
from id_buffer import IdBuffer
from idmint.v1.id_service_pb2 import NextRequest
from idmint.v1.id_service_pb2_grpc import IdServiceStub

way, target, threads, warm_up_seconds, seconds, size = sys.argv[1:]


def connect():
    if way == "redis":
        client = redis.Redis.from_url(target)
        return lambda: client.incr("bench")
    stub = IdServiceStub(grpc.insecure_channel(target))
    if way == "buffer":
        return IdBuffer(stub, "bench", int(size)).next
    request = NextRequest(keyspace="bench")
    return lambda: stub.Next(request).ids[0]


def rate(next_id, duration):
    # All threads begin together. Otherwise the first ones would keep the main thread from starting the others.
    barrier = threading.Barrier(int(threads), action=lambda: began.append(time.monotonic()))
    began = []

    def call_until_the_end(_):
        barrier.wait()
        calls, end = 0, began[0] + duration
        while time.monotonic() < end:
            for _ in range(10):
                next_id()
            calls += 10
        return calls

    with ThreadPoolExecutor(int(threads)) as pool:
        return sum(pool.map(call_until_the_end, range(int(threads)))) / (time.monotonic() - began[0])


caller = connect()
rate(caller, float(warm_up_seconds))
print(rate(caller, float(seconds)))
