"""Dropout."""

from typing import Any

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.compiler.expressions.functions import broadcast_to
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Flags, Floats
from blobgraph.graph.spec import BOOL, Array, Result, Spec
from blobgraph.ops.common import expect_shape


class _Dropping(Operator):
    keeps_shape = True
    ratio: float = 0.5

    def check_ratio(self) -> None:
        require(0 <= self.ratio < 1, f"ratio={self.ratio} must be at least 0 and less than 1.")

    def thinned(self, x: Array, mask: Array) -> Array:
        return x * (1 / (1 - self.ratio)) * mask


class Dropout(_Dropping):
    """x with a random share `ratio` of it zeroed and the rest scaled up to make up for that; and
    the mask of what was kept. With `is_test`, x as it is.
    """

    outputs = "y mask?"
    is_pure = False
    is_test: bool

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.is_pure = self.is_test  # type: ignore[misc]

    def infer(self, x: Spec) -> Specs:
        self.check_ratio()
        return x, Spec(x.shape, BOOL)

    def run(self, x: Floats) -> Arrays:
        if self.is_test:
            return x, broadcast_to(True, x.shape)
        mask = np.asarray(self.rng.random(x.shape, np.float32) >= self.ratio)
        return self.thinned(x, mask), mask

    def gradient(self, g: Backward) -> None:
        has_mask = len(self.output_names) == 2
        require(self.is_test or has_mask, "Its gradient needs the mask. Add a second output.")
        g.ignore(1)
        g.emit("DropoutGrad", "dy -> dx" if self.is_test else "dy mask -> dx")


class DropoutGrad(_Dropping):
    """The gradient of Dropout."""

    is_test: bool = False

    def infer(self, dy: Spec, mask: Spec | None = None) -> Spec:
        self.check_ratio()
        require(self.is_test or mask is not None, "Without is_test=1 it needs the mask.")
        expect_shape("The mask", mask, dy.shape)
        return dy

    def run(self, dy: Floats, mask: Flags | None = None) -> Result:
        return dy if self.is_test or mask is None else self.thinned(dy, mask)
