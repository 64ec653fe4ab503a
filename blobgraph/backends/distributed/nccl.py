"""Exchanges between GPUs, on a stream of their own, so that kernels run beside them."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from blobgraph.backends.cuda import libraries
from blobgraph.backends.cuda.device import Gpu
from blobgraph.backends.cuda.stream import is_idle
from blobgraph.backends.distributed.mpi import Link
from blobgraph.backends.interface import Device, DeviceArray
from blobgraph.errors import Error, warn

Finish = Callable[[], None]


def load_nccl() -> ModuleType:
    """CuPy's bindings. Raises as `libraries.load` does."""
    nccl = importlib.import_module("cupy.cuda.nccl")
    if not nccl.available:
        libraries.load("nccl")  # which knows the reason
        raise Error("The library nccl does not fit CuPy. Install the one for its CUDA version.")
    return nccl


class Nccl:
    """Sums and broadcasts float32 arrays in place. The GPU waits for them, and the host does not.

    After a failure the GPU would wait for ever, so the link polls for errors.
    """

    def __init__(self, link: Link, gpu: Gpu) -> None:
        self._link, self.gpu = link, gpu
        self._nccl = nccl = load_nccl()
        token = link.share("starting NCCL", nccl.get_unique_id() if link.rank == 0 else None)
        with gpu.stream:
            self._stream = gpu.cupy.cuda.Stream(non_blocking=True)
            self._communicator = nccl.NcclCommunicator(link.size, token, link.rank)
        link.watch(self._check)

    def begin_sum(self, what: str, array: DeviceArray) -> Finish:
        return self._begin(what, self._communicator.allReduce, array, self._nccl.NCCL_SUM)

    def begin_broadcast(self, what: str, array: DeviceArray, root: int) -> Finish:
        return self._begin(what, self._communicator.broadcast, array, root)

    def _begin(self, what: str, call: Callable[..., Any], array: DeviceArray, how: int) -> Finish:
        self._link.meet(f"{what} by NCCL")  # a call that another rank does not make may never end
        kernels = self.gpu.stream
        with kernels:
            self._stream.wait_event(self._end_of(kernels.native))
            address, (count,) = array.data.ptr, array.shape
            call(address, address, count, self._nccl.NCCL_FLOAT32, how, self._stream.ptr)
            has_arrived = self._end_of(self._stream)

        def finish() -> None:
            with kernels:
                kernels.native.wait_event(has_arrived)

        return finish

    def _end_of(self, stream: Any) -> Any:
        """An event that follows the work queued so far."""
        event = self.gpu.cupy.cuda.Event(disable_timing=True)
        event.record(stream)
        return event

    def _check(self) -> None:
        """Raise NCCL's errors. It avoids the stream's lock, which a stuck thread may hold."""
        runtime = self.gpu.cupy.cuda.runtime
        runtime.setDevice(self.gpu.index)
        self._communicator.check_async_error()
        is_idle(runtime, self._stream.ptr)


def start_nccl(link: Link, device: Device) -> Nccl | None:
    """NCCL for all ranks, or None for all of them, since each needs a GPU of its own."""
    kinds = link.gather("comparing the devices", device.kind)
    if len(set(kinds)) > 1:
        raise Error(
            f"Rank {kinds.index('cuda')} has a GPU and rank {kinds.index('cpu')} has none, so "
            "their parameters would drift apart. Give each a GPU, or set BLOBGRAPH_DEVICE=cpu."
        )
    if not isinstance(device, Gpu):
        return None
    if (obstacle := _obstacle(link, device)) is None:
        return Nccl(link, device)
    if link.rank == 0:
        warn(f"Gradients travel through the hosts' memory, which is slow. {obstacle}")
    return None


def _obstacle(link: Link, gpu: Gpu) -> str | None:
    """Why there can be no NCCL. All ranks get the same answer."""
    complaint = None
    try:
        load_nccl()
    except Error as error:
        complaint = f"{error} NCCL is the package nvidia-nccl-cu12 or -cu13, to match CuPy."
    place = link.machine, gpu.cupy.cuda.Device(gpu.index).pci_bus_id
    places, complaints = zip(*link.gather("finding the GPUs", (place, complaint)))
    if len(set(places)) < link.size:
        return "For NCCL, every rank needs a GPU of its own."
    return next(filter(None, complaints), None)
