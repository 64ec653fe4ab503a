"""Whole parts and remainders."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import Elementwise


class Floor(Elementwise):
    """x rounded down to a whole number."""

    def run(self, x: Floats) -> Result:
        return np.floor(x)


class Ceil(Elementwise):
    """x rounded up to a whole number."""

    def run(self, x: Floats) -> Result:
        return np.ceil(x)


class Round(Elementwise):
    """x rounded to the nearest whole number, and a half to the even one. No gradient flows."""

    def run(self, x: Floats) -> Result:
        return np.rint(x)

    gradient = no_gradient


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
