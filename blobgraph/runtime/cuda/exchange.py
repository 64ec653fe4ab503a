"""Arrays that come from, or go to, the user's own work on a GPU.

That work is on streams of its own. Each exchange therefore ends before it returns.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from blobgraph.graph.spec import Array, Spec
from blobgraph.runtime.device import DeviceArray

if TYPE_CHECKING:
    from blobgraph.runtime.cuda.device import Gpu


class Borrowed(NamedTuple):
    """Another library's array on a GPU, contiguous and with its contents complete."""

    gpu: "Gpu"
    array: DeviceArray

    @classmethod
    def through_dlpack(cls, gpu: "Gpu", value: Any) -> "Borrowed":
        cupy = gpu.cupy
        # The user's stream stays CuPy's current one, or a CuPy array would wait for nothing.
        with gpu.stream:
            array = cupy.from_dlpack(value)
            array = array if array.flags.c_contiguous else array.copy(order="C")
            cupy.cuda.get_current_stream().synchronize()
        return cls(gpu, array)

    @property
    def spec(self) -> Spec:
        return Spec(tuple(self.array.shape), self.array.dtype)

    def on_host(self) -> Array:
        return self.gpu.download(self.array)

    def copy_to(self, address: int) -> None:
        runtime, stream = self.gpu.cupy.cuda.runtime, self.gpu.stream
        if nbytes := self.spec.nbytes:
            with stream:
                kind = runtime.memcpyDeviceToDevice
                runtime.memcpyAsync(address, self.array.data.ptr, nbytes, kind, stream.address)
            stream.synchronize()


def hand_over(gpu: "Gpu", array: DeviceArray) -> DeviceArray:
    """A contiguous copy that belongs to the user's current stream."""
    with gpu.stream:
        gpu.synchronize()
        copy = array.copy(order="C")
        gpu.cupy.cuda.get_current_stream().synchronize()
    return copy
