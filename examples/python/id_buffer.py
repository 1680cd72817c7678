"""IDs that are fetched ahead. Copy this file into your application.

They are not in order with other processes' IDs, so strict, scoped and gapless keyspaces are refused.
They never expire, so a Snowflake ID holds the time when its batch was fetched.
"""

import os
import threading
from collections import deque
from concurrent.futures import Future

from idmint.v1.id_service_pb2 import DiscoverRequest, ReserveRequest
from idmint.v1.id_service_pb2_grpc import IdServiceStub


class IdBuffer:
    """Counts through one batch of `size` IDs while it fetches the next. Threads may share it, but processes may not."""

    def __init__(self, stub: IdServiceStub, keyspace: str, size: int) -> None:
        self._stub = stub
        self._request = ReserveRequest(keyspace=keyspace, count=size)
        self._checked = False
        self._pid = os.getpid()
        self._ids: deque[int] = deque()
        self._lock = threading.Lock()
        self._refill: Future | None = None

    def next(self) -> int:
        """Waits only if both batches are used up. Raises grpc.RpcError or ValueError if the fetch then fails."""
        if os.getpid() != self._pid:
            raise RuntimeError("this IdBuffer was copied by a fork, and would repeat IDs; make one in each process")
        while True:
            try:
                # A deque is thread-safe by itself, and a lock here would make many threads far slower.
                return self._ids.popleft()
            except IndexError:
                pass
            self._restock()

    def _restock(self) -> None:
        with self._lock:
            if self._ids:
                return
            refill = self._refill
            # A fetch that has failed may have done so long ago, so this caller gets a new one.
            if refill is None or (refill.done() and refill.exception()):
                refill = self._refill = self._reserve()
            elif refill.done():
                # This comes first, so that an interrupt cannot make the same batch count twice.
                self._refill = self._reserve()
                for each in refill.result().ranges:
                    self._ids.extend(range(each.first, each.first + each.count * each.step, each.step))
        # Callers wait outside the lock, so that one failure ends the wait of them all.
        refill.result()

    def _reserve(self) -> Future:
        refill: Future = Future()

        def fetch() -> None:
            try:
                self._check_keyspace()
                refill.set_result(self._stub.Reserve(self._request, timeout=10))
            except Exception as error:
                refill.set_exception(error)

        # gRPC's own futures use a daemon thread, which can hang the process if it exits during a fetch.
        threading.Thread(target=fetch, daemon=False).start()
        return refill

    def _check_keyspace(self) -> None:
        keyspace = self._request.keyspace
        if not self._checked and self._stub.Discover(DiscoverRequest(keyspace=keyspace), timeout=10).strict:
            raise ValueError(f'a buffer would break the strict order of keyspace "{keyspace}"; call Next for each ID')
        self._checked = True
