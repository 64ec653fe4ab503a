"""A GPU as a device."""

from blobgraph.errors import Error, import_extra
from blobgraph.runtime.device import Device


def open_gpu(index: int) -> Device:
    """The GPU with this index. Raises `Error`, with the reason, if it cannot be used."""
    import_extra("cupy", "cuda13", "The GPU")
    raise Error("There are no CUDA kernels.")
