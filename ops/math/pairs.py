"""Further functions of two tensors that broadcast."""

from typing import Literal

import numpy as np

from blobgraph.autograd import no_gradient, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.math.broadcasting import Binary, BinaryGradient
from blobgraph.proto.dtypes import is_float


class Maximum(Binary):
    """The greater of a and b, with broadcasting. Where they tie, a gets the gradient."""

    def run(self, a: Numbers, b: Numbers) -> Result:
        return np.maximum(a, self.aligned(a, b))

    gradient = via("MaximumGradient", "dc a b.shape c -> da db")


class Minimum(Binary):
    """The lesser of a and b, with broadcasting. Where they tie, a gets the gradient."""

    def run(self, a: Numbers, b: Numbers) -> Result:
        return np.minimum(a, self.aligned(a, b))

    gradient = via("MaximumGradient", "dc a b.shape c -> da db")


class MaximumGradient(BinaryGradient):
    """The gradient of Maximum and of Minimum."""

    def run(self, dc: Floats, a: Floats, b: Floats, c: Floats) -> Arrays:
        return self.summed(np.where(a == c, dc, 0), np.where(a == c, 0, dc), a, b)


class Power(Binary):
    """a to the power of b, with broadcasting. Powers of integers are rounded towards zero."""

    def run(self, a: Numbers, b: Numbers) -> Result:
        b = self.aligned(a, b)
        if is_float(a.dtype):
            return a**b
        return np.where((b < 0) & (abs(a) != 1), 0, a ** abs(b))

    gradient = via("PowerGradient", "dc a b c -> da db")


class PowerGradient(BinaryGradient):
    def run(self, dc: Floats, a: Floats, b: Floats, c: Floats) -> Arrays:
        power = self.aligned(a, b)
        da = np.where(power == 0, 0, dc * power * a ** (power - 1))
        return self.summed(da, np.where(a == 0, 0, dc * c * np.log(a)), a, b)


class Remainder(Binary):
    """What is left of a after dividing by b, with broadcasting: with b's sign, or a's if `fmod`."""

    fmod: bool = False

    def run(self, a: Numbers, b: Numbers) -> Result:
        if not is_float(a.dtype):
            require(a.size == 0 or b.all(), "Integers cannot be divided by zero.")
        return (np.fmod if self.fmod else np.remainder)(a, self.aligned(a, b))

    gradient = via("RemainderGradient", "dc a b c -> da db")


class RemainderGradient(BinaryGradient):
    def run(self, dc: Floats, a: Floats, b: Floats, c: Floats) -> Arrays:
        return self.summed(dc, dc * np.rint((c - a) / self.aligned(a, b)), a, b)


class BitShift(Binary):
    """The bits of the integers a, moved b places in this `direction`, with broadcasting."""

    direction: Literal["LEFT", "RIGHT"]

    def infer(self, a: Spec, b: Spec) -> Spec:
        require(not is_float(a.dtype), f"It takes integers, not {a.dtype}.")
        return super().infer(a, b)

    def run(self, a: Numbers, b: Numbers) -> Result:
        return (np.left_shift if self.direction == "LEFT" else np.right_shift)(
            a, self.aligned(a, b)
        )

    gradient = no_gradient
