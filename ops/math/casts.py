"""Conversions between dtypes."""

import numpy as np

from blobgraph.autograd import Backward, no_gradient, via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import FLOAT32, Array, Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.proto.dtypes import is_float, to_dtype


class Cast(Operator):
    """x in the data type `to`, a `core.DataType` or its name. Floats are cut towards zero."""

    to: int | str = 1
    from_type: int | str | None = None

    def infer(self, x: Spec) -> Spec:
        require(not x.dtype.hasobject, "Strings cannot be cast.")
        return Spec(x.shape, to_dtype(self.to))

    def run(self, x: Array) -> Result:
        if to_dtype(self.to).hasobject:
            pattern = b"%f" if is_float(x.dtype) else b"%d"
            return np.array([pattern % value for value in x.flat], object).reshape(x.shape)
        return x.astype(to_dtype(self.to))

    def gradient(self, g: Backward) -> None:
        if self.from_type is None:
            g.emit("CastGradient", "x dy -> dx", inherit=False)
        else:
            g.emit("Cast", "dy -> dx", inherit=False, to=self.from_type, from_type=self.to)


class CastGradient(Operator):
    def infer(self, x: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, x.shape)
        return x if is_float(x.dtype) else Spec(x.shape, FLOAT32)

    def run(self, x: Array, dy: Array) -> Result:
        is_smooth = is_float(x.dtype) and is_float(dy.dtype)
        return dy if is_smooth else np.zeros(x.shape)


class BitCast(Operator):
    """The bits of x, read as the data type `to`, which has the same width."""

    to: int | str = 1

    def infer(self, x: Spec) -> Spec:
        y = Spec(x.shape, to_dtype(self.to))
        fits = y.nbytes == x.nbytes and y.dtype.itemsize == x.dtype.itemsize
        require(fits and not (x.dtype.hasobject or y.dtype.hasobject), f"{x} is not {y}'s size.")
        return y

    def run(self, x: Array) -> Result:
        return x.view(to_dtype(self.to))

    gradient = no_gradient


class FloatToHalf(Operator):
    """x in float16. With `clip`, what is too large becomes the largest float16, not infinity."""

    clip: bool = False

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, np.dtype(np.float16))

    def run(self, x: Floats) -> Result:
        largest = float(np.finfo(np.float16).max)
        return np.clip(x, -largest, largest) if self.clip else x

    gradient = via("HalfToFloat", "dy -> dx")


class HalfToFloat(Operator):
    """x in float32."""

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, FLOAT32)

    def run(self, x: Floats) -> Result:
        return x

    gradient = via("FloatToHalf", "dy -> dx")
