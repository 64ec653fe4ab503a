"""Which device a device option stands for on this machine."""

from functools import cache
from importlib.util import find_spec

from blobgraph import settings
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cuda.device import count_gpus, open_gpu
from blobgraph.backends.interface import Device
from blobgraph.errors import Error, warn
from blobgraph.graph.scope import IsGPUDeviceType
from blobgraph.proto import caffe2_pb2


@cache
def default_device() -> Device:
    """Where operators without a device option run."""
    wanted = settings.device()
    if wanted == "cpu" or (wanted == "auto" and find_spec("cupy") is None):
        return HOST
    return _gpu_or_host(0)


def device_for(option: caffe2_pb2.DeviceOption | None) -> Device:
    if option is None or not option.HasField("device_type"):
        return default_device()
    return _gpu_or_host(option.device_id) if IsGPUDeviceType(option.device_type) else HOST


def _counted_from_own(index: int) -> int:
    """Shift the index by the local rank, so that each rank on a machine has its own GPU 0."""
    count = count_gpus()
    return (settings.job().local_rank + index) % count if 0 <= index < count else index


@cache
def _gpu_or_host(index: int) -> Device:
    try:
        return open_gpu(_counted_from_own(index))
    except Error as error:
        if settings.device() == "cuda":
            raise Error(
                f"BLOBGRAPH_DEVICE is cuda, but GPU {index} is unusable. {error}"
            ) from error
        warn(f"GPU {index} is unusable, so its operators run on the CPU. {error}")
        return HOST


def NumCudaDevices() -> int:
    """How many GPUs CuPy finds. Asking takes no memory on any GPU."""
    return 0 if settings.device() == "cpu" else count_gpus()
