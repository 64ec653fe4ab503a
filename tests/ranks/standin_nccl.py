"""A stand-in for `cupy.cuda.nccl`, to go with the stand-in for CuPy. MPI moves its data.

A result arrives only once the host has waited for the stream, and the memory must rest till then.
"""

import os
from collections import Counter

import numpy as np
from cupy import memory, streams
from mpi4py import MPI

NCCL_FLOAT32, NCCL_SUM = 7, 0

available = True
calls = Counter()


def get_unique_id():
    return os.urandom(128)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self._world, self._device = MPI.COMM_WORLD.Dup(), streams.current.device
        tokens, devices = zip(*self._world.allgather((commId, self._device)))
        assert (ndev, rank) == (self._world.size, self._world.rank)
        assert len(set(tokens)) == 1
        assert len(set(devices)) == ndev, "Duplicate GPU detected"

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
        stream.check_device()
        assert (datatype, source) == (NCCL_FLOAT32, target)
        assert stream.device_id == allocation.device == self._device
        assert stream.comes_after(*allocation._last_use), "The data is still being written."
        array = allocation.contents[source - allocation.address :][: 4 * count].view(np.float32)
        assert array.size == count
        sent = array.copy()

        def arrive():
            assert array.tobytes() == sent.tobytes(), "The memory changed on the way."
            array[:] = combine(sent)

        stream.when_done.append((stream.clock[stream], arrive))
