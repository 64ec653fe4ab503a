"""Scaling each row by a factor of its own, and several blobs by one."""

from typing import Annotated

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Elements, Floats, Numbers
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.ops.math.sums import wide_sum
from blobgraph.ops.sparse.segments import per_row

Counts = Annotated[Array, Elements("fi", "numbers", "float32")]


class _RowScaling(Operator):
    def infer(self, x: Spec, factors: Spec) -> Spec:
        expect_rank("x", x, 1)
        expect_size("The second input, with one for each row,", factors, x.shape[0])
        return x


class RowMul(_RowScaling):
    """x with each row multiplied by its own factor."""

    def run(self, x: Floats, factors: Floats) -> Result:
        return x * per_row(factors.ravel(), x)

    def gradient(self, g: Backward) -> None:
        products = g.temporary(f"{self.input_names[1]}_gradbefore_aggregate")
        g.emit("RowMul", "dy factors -> dx")
        g.add("Mul", g.look_up("dy x"), [products])
        g.add("ReduceTailSum", [products], g.look_up("dfactors"))


class ReduceTailSum(Operator):
    """The sum of each row, over all axes but the first."""

    def infer(self, x: Spec) -> Spec:
        expect_rank("x", x, 1)
        return x.with_shape(x.shape[0])

    def run(self, x: Numbers) -> Result:
        return wide_sum(x, tuple(range(1, x.ndim)))


class SquareRootDivide(_RowScaling):
    """x with each row divided by the square root of its count, unless that is zero."""

    gradient = via("SquareRootDivide", "dy counts -> dx")

    def run(self, x: Floats, counts: Counts) -> Result:
        require((counts >= 0).all(), "The counts must not be negative.")
        return x / np.sqrt(per_row(np.where(counts == 0, 1, counts).ravel(), x))


class ScaleBlobs(Operator):
    """Each input times `scale`."""

    outputs = "y more_y*"
    scale: float = 1.0

    def infer(self, *inputs: Spec) -> Specs:
        require(len(inputs) == len(self.output_names), "It needs an output for each input.")
        return inputs

    def run(self, x: Floats, *more_x: Floats) -> Arrays:
        return [blob * self.scale for blob in (x, *more_x)]

    gradient = via("ScaleBlobs", "dy dmore_y -> dx dmore_x")
