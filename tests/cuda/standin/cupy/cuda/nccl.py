"""NCCL's sums and broadcasts. MPI moves their data.

A result arrives only once the host or another stream has waited for it, and the memory must rest
till then. As on a GPU, the work of a communicator that has failed never ends.
"""

import os
from collections import Counter

import numpy as np

from .. import memory, streams
from ..streams import demand

NCCL_FLOAT32, NCCL_SUM = 7, 0

available = not any("nccl" in os.environ.get(f"STANDIN_{v}", "") for v in ("LACKS", "DAMAGED"))
calls = Counter()


class NcclError(RuntimeError):
    pass


def get_version():
    return 22800


def get_unique_id():
    return os.urandom(128)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self._world, self._device = MPI.COMM_WORLD.Dup(), streams.current.device
        tokens, devices = zip(*self._world.allgather((commId, self._device)))
        assert (ndev, rank) == (self._world.size, self._world.rank)
        assert len(set(tokens)) == 1
        assert len(set(devices)) == ndev, "Duplicate GPU detected"
        self.will_fail = self._has_failed = False

    def check_async_error(self):
        if self._has_failed:
            raise NcclError("NCCL_ERROR_REMOTE_ERROR: remote process exited or network error")

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        assert op == NCCL_SUM
        calls["allReduce"] += 1
        self._queue(self._world.allreduce, sendbuf, recvbuf, count, datatype, stream)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        calls["broadcast"] += 1
        combine = lambda x: self._world.bcast(x, root)  # noqa: E731
        self._queue(combine, sendbuff, recvbuff, count, datatype, stream)

    def _queue(self, combine, source, target, count, datatype, address):
        stream, allocation = streams.stream_at(address), memory.find(source)
        assert (datatype, source) == (NCCL_FLOAT32, target)
        assert stream.device_id == allocation.device == self._device
        demand(stream.comes_after(*allocation._last_use), "The data is still being written.")
        array = allocation.contents[source - allocation.address :][: 4 * count].view(np.float32)
        assert array.size == count
        sent, result = array.tobytes(), combine(array.copy())
        self._has_failed = stream.is_stuck = self.will_fail

        def arrive():
            demand(array.tobytes() == sent, "The memory changed on the way.")
            array[:] = result

        stream.queue(lambda _: stream.arrivals.append((stream.clock[stream], arrive)))
