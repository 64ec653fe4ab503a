"""Joining the job that this process was started in, and summing and broadcasting within it."""

import os
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from blobgraph import settings
from blobgraph.backends.distributed.mpi import Exchange, Link
from blobgraph.backends.distributed.nccl import Finish, Nccl, start_nccl
from blobgraph.backends.interface import Device, DeviceArray
from blobgraph.backends.selection import default_device
from blobgraph.errors import Error, import_extra, require
from blobgraph.graph.spec import Array

_ALONE = " To run each process by itself, set BLOBGRAPH_MPI=0."


class Peers(NamedTuple):
    """The job's ranks. `begin_...` changes a flat array in place, and returns a call to wait."""

    link: Link
    nccl: Nccl | None

    def begin_sum(self, what: str, device: Device, array: DeviceArray) -> Finish:
        if nccl := self._nccl_for(device):
            return nccl.begin_sum(what, array)
        return self._through_host(device, array, lambda x: self.link.begin_sum(what, x))

    def begin_broadcast(self, what: str, device: Device, array: DeviceArray, root: int) -> Finish:
        if nccl := self._nccl_for(device):
            return nccl.begin_broadcast(what, array, root)
        return self._through_host(device, array, lambda x: self.link.begin_broadcast(what, x, root))

    def leave_running(self, device: Device) -> None:
        """Let what has begun on the device go on while this thread does other work."""
        if not self._nccl_for(device):
            self.link.leave_running()

    def _nccl_for(self, device: Device) -> Nccl | None:
        return self.nccl if self.nccl and device is self.nccl.gpu else None

    def _through_host(
        self, device: Device, array: DeviceArray, begin: Callable[[Array], Exchange]
    ) -> Finish:
        moved = device.download(array)
        exchange = begin(moved)

        def finish() -> None:
            self.link.finish(exchange)
            if moved is not array:
                device.upload(array, moved)

        return finish


@cache
def peers() -> Peers | None:
    """None if this process is alone. The first call waits for all ranks to make theirs."""
    size = settings.job().size
    if size <= 1:
        return None
    try:
        mpi = import_extra("mpi4py.MPI", "mpi", f"Running as {size} processes")
    except Error as error:
        raise Error(f"{error}{_ALONE}") from None
    except RuntimeError as error:  # mpi4py is there, but no library for it
        raise Error(
            f"MPI did not load ({error}). Install one, such as the package mpich."
        ) from None
    require(
        mpi.COMM_WORLD.Get_size() == size,
        f"{size} processes were started, but MPI sees {mpi.COMM_WORLD.Get_size()}. Use the mpiexec "
        f"of the MPI that mpi4py loads, or give srun --mpi=pmix or --mpi=pmi2.{_ALONE}",
    )
    link = Link(mpi)
    _share_cores(link)
    return Peers(link, start_nccl(link, default_device()))


def _share_cores(link: Link) -> None:
    """Set the thread counts, dividing each core equally among the ranks that may run on it."""
    own = settings.cores()
    everyone = link.gather("sharing the cores", (link.machine, own))
    users = Counter(
        core for machine, cores in everyone if machine == link.machine for core in cores
    )
    share = int(sum(Fraction(1, users[core]) for core in own) * settings.usable_cores() / len(own))
    for variable in "BLOBGRAPH_NUM_THREADS", "OPENCV_FOR_THREADS_NUM":
        if not os.environ.get(variable, "").strip():
            os.environ[variable] = str(min(max(share, 1), settings.MAX_THREADS))
