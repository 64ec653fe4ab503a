"""Exchanges between GPUs, on a stream of their own, so that kernels run beside them."""

import importlib
from collections.abc import Callable
from typing import Any

from blobgraph.errors import warn
from blobgraph.runtime.cuda.device import Gpu
from blobgraph.runtime.device import Device, DeviceArray
from blobgraph.runtime.ranks.mpi import Exchange, Link


class Nccl:
    """It sums and broadcasts float32 arrays in place."""

    def __init__(self, link: Link, gpu: Gpu) -> None:
        self._link, self.gpu = link, gpu
        self._nccl = nccl = importlib.import_module("cupy.cuda.nccl")
        token = link.share("starting NCCL", nccl.get_unique_id() if link.rank == 0 else None)
        with gpu.stream:
            self._stream = gpu.cupy.cuda.Stream(non_blocking=True)
            self._communicator = nccl.NcclCommunicator(link.size, token, link.rank)

    def begin_sum(self, what: str, array: DeviceArray) -> Exchange:
        return self._begin(what, self._communicator.allReduce, array, self._nccl.NCCL_SUM)

    def begin_broadcast(self, what: str, array: DeviceArray, root: int) -> Exchange:
        return self._begin(what, self._communicator.broadcast, array, root)

    def _begin(self, what: str, call: Callable[..., Any], array: DeviceArray, how: int) -> Exchange:
        def start() -> Callable[[], bool]:
            address, (count,) = array.data.ptr, array.shape
            call(address, address, count, self._nccl.NCCL_FLOAT32, how, self._stream.ptr)
            return lambda: bool(self._stream.done)

        self.gpu.synchronize()  # the array is now written
        with self.gpu.stream:
            return self._link.begin(f"{what} by NCCL", start, array)


def start_nccl(link: Link, device: Device) -> Nccl | None:
    """All ranks get it or none, since NCCL needs each to have a GPU of its own."""
    is_gpu = isinstance(device, Gpu)
    places = link.gather("finding the GPUs", _place(link, device))
    if isinstance(device, Gpu) and None not in places and len(set(places)) == link.size:
        return Nccl(link, device)
    if is_gpu and link.rank == 0:
        warn(
            "Gradients travel through the hosts' memory, which is slow. For NCCL, every rank needs "
            "a GPU of its own, and the package nvidia-nccl-cu12 or -cu13 to match CuPy."
        )
    return None


def _place(link: Link, device: Device) -> tuple[str, str] | None:
    if not isinstance(device, Gpu):
        return None
    try:
        is_available = importlib.import_module("cupy.cuda.nccl").available
    except ImportError:
        return None
    bus = device.cupy.cuda.Device(device.index).pci_bus_id
    return (link.machine, bus) if is_available else None
