"""Signs, whole parts and remainders."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.autograd import no_gradient, via
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import Elementwise


class Abs(Elementwise):
    """|x|."""

    def run(self, x: Numbers) -> Result:
        return np.abs(x)

    gradient = via("AbsGradient", "x dy -> dx")


class AbsGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy * np.sign(x)


class Sign(Elementwise):
    """-1, 0 or 1, as x is negative, zero or positive."""

    def run(self, x: Numbers) -> Result:
        return np.sign(x)


class Floor(Elementwise):
    """x rounded down to a whole number."""

    def run(self, x: Floats) -> Result:
        return np.floor(x)


class Ceil(Elementwise):
    """x rounded up to a whole number."""

    def run(self, x: Floats) -> Result:
        return np.ceil(x)


class Mod(Elementwise):
    """The remainder of integers by `divisor`, with x's sign or with `sign_follow_divisor` its."""

    divisor: int
    sign_follow_divisor: bool = False

    def infer(self, x: Spec) -> Spec:
        require(self.divisor != 0, "divisor must not be zero.")
        fits = not self.sign_follow_divisor or abs(self.divisor) <= np.iinfo(x.dtype).max + 1
        require(fits, f"Remainders by {self.divisor} do not fit into {x.dtype}. Cast x to int64.")
        return x

    def run(self, x: Indices) -> Result:
        remainder = np.mod if self.sign_follow_divisor else np.fmod
        return remainder(x.astype(np.int64), self.divisor)

    gradient = no_gradient
