"""Making Int8 tensors, turning them back into floats, and rearranging them."""

from typing import Any

from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import INT32, Quantization
from blobgraph.ops.common import Order
from blobgraph.ops.math.fills import GivenTensorByteStringToUInt8Fill, GivenTensorIntFill
from blobgraph.ops.quantized.int8_base import DNNLOWP, Int8, Int8Expansion, Int8Operator, Int8Unary
from blobgraph.ops.shape.joining import Concat
from blobgraph.ops.shape.permuting import ChannelShuffle, Transpose
from blobgraph.ops.shape.reshaping import Flatten, Reshape
from blobgraph.ops.shape.slicing import Slice


class Int8Quantize(Int8Operator):
    """Floats as the nearest bytes of an Int8 tensor. Halves go to the even number of steps."""

    takes_dnnlowp = True

    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        return [e.quantize(e.inputs[0], to)]

    def run(self, x: Floats) -> Any:
        return self.run_expanded(x)


class Int8Dequantize(Int8Unary):
    """The floats that an Int8 tensor stands for."""

    keeps_scale = takes_dnnlowp = True

    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        return [e.dequantize(e.inputs[0])]


class _Fill(Int8Operator):
    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        return self.apply(e)

    def run(self) -> Any:
        return self.run_expanded()


class Int8GivenTensorFill(_Fill):
    """An Int8 tensor of the bytes in the string `values`."""

    counterpart = GivenTensorByteStringToUInt8Fill


class Int8GivenIntTensorFill(_Fill):
    """An Int8 tensor of the listed int32 `values`, which is what a layer takes as its bias."""

    counterpart, stored_as = GivenTensorIntFill, INT32


class _Rearranging(Int8Unary):
    """It moves the bytes themselves. Only those of another scale than the result's are changed."""

    keeps_scale = True

    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        parts = (
            x if e.quantizations.get(x, to) == to else e.quantize(e.dequantize(x), to)
            for x in e.inputs
        )
        return self.apply(e, *parts)


class Int8Flatten(_Rearranging):
    """Flatten for an Int8 tensor."""

    counterpart = Flatten


class Int8Transpose(_Rearranging):
    """Transpose for an Int8 tensor."""

    counterpart = Transpose


class Int8ChannelShuffle(_Rearranging):
    """ChannelShuffle for an Int8 tensor."""

    counterpart = ChannelShuffle


class Int8Reshape(_Rearranging):
    """Reshape for an Int8 tensor."""

    counterpart, outputs = Reshape, Reshape.outputs

    def run(self, x: Int8, new_shape: Indices | None = None) -> Any:
        return self.run_expanded(x, new_shape)


class Int8Slice(_Rearranging):
    """Slice for an Int8 tensor. It also cuts the one axis `dim` from `start_idx` to `end_idx`."""

    counterpart = Slice
    dim: int | None = None
    start_idx: int = 0
    end_idx: int = -1

    def settings(self, e: Int8Expansion) -> dict[str, Any]:
        if self.dim is None:
            return super().settings(e)
        require(0 <= self.dim < 32, f"dim={self.dim} must count an axis from the front.")
        require(not super().settings(e), "Give either `dim`, or `starts` and `ends`.")
        before = [0] * self.dim, [-1] * self.dim
        return {"starts": [*before[0], self.start_idx], "ends": [*before[1], self.end_idx]}

    def run(self, x: Int8, starts: Indices | None = None, ends: Indices | None = None) -> Any:
        return self.run_expanded(x, starts, ends)


class Int8Concat(_Rearranging):
    """Concat for Int8 tensors. Without `axis` or `order`, it joins them along the first axis."""

    counterpart, outputs, takes_dnnlowp = Concat, "y sizes?", True
    order: Order | None = None

    def settings(self, e: Int8Expansion) -> dict[str, Any]:
        is_first_axis = self.order is None and self.definition.engine != DNNLOWP
        return ({"axis": 0} if is_first_axis else {}) | super().settings(e)

    def run(self, x: Int8, *more: Int8) -> Any:
        return self.run_expanded(x, *more)
