"""The names of `cupy.cuda`."""

from types import SimpleNamespace

from .. import memory, streams
from ..memory import alloc_pinned_memory
from ..streams import Device, Event, Stream, get_current_stream, get_elapsed_time

__all__ = [
    "Device",
    "Event",
    "Stream",
    "alloc_pinned_memory",
    "driver",
    "get_current_stream",
    "get_elapsed_time",
    "runtime",
]


class CUDADriverError(RuntimeError):
    pass


def _device_properties(index):
    streams.check_index(index)
    facts = {"name": b"Stand-in on the host", "major": 9, "minor": 0}
    return facts | {"totalGlobalMem": memory.CAPACITY}


driver = SimpleNamespace(
    CUDADriverError=CUDADriverError, ctxGetCurrent=lambda: int(streams.current.has_context)
)
runtime = SimpleNamespace(
    CUDARuntimeError=streams.CUDARuntimeError,
    getDevice=lambda: streams.current.device,
    setDevice=streams.set_device,
    getDeviceCount=streams.device_count,
    getDeviceProperties=_device_properties,
    runtimeGetVersion=lambda: 13000,
    streamQuery=lambda address: streams.stream_at(address).query(),
    memcpyAsync=memory.memcpy_async,
    memcpyHostToDevice=memory.HOST_TO_DEVICE,
    memcpyDeviceToDevice=memory.DEVICE_TO_DEVICE,
)
