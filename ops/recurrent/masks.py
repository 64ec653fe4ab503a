"""Hiding parts of each row of a tensor, such as what lies past a sequence's end."""

import math
from typing import Literal

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import INT32, Result, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_size

_TRIANGLES = {
    "upper": np.greater,
    "lower": np.less,
    "upperdiag": np.greater_equal,
    "lowerdiag": np.less_equal,
}


class SequenceMask(Operator):
    """x with `fill_val` in part of each row. The dimensions from `axis` on make up a row.

    "sequence" fills from each row's length on, and "window" all that lies further than `radius`
    from its centre. The other modes fill a triangle. The mask repeats along the dimensions up to
    `batch`, and along those from `repeat_from_axis` on. With `grad`, it fills in zeros.
    """

    keeps_shape = True
    mode: Literal["sequence", "window", "upper", "lower", "upperdiag", "lowerdiag"]
    axis: int = 1
    radius: int = 10
    fill_val: float = -math.inf
    batch: int | None = None
    repeat_from_axis: int | None = None
    grad: bool = False

    def sizes(self, x: Shaped) -> tuple[int, int, int, int]:
        """The numbers of batches, rows, columns and repeats."""
        axis = checked_axis(self.axis, x.ndim)
        start = 0 if self.batch is None else checked_axis(self.batch, x.ndim, "batch") + 1
        end = x.ndim
        if self.repeat_from_axis is not None:
            end = checked_axis(self.repeat_from_axis, x.ndim, "repeat_from_axis")
        require(start <= axis < end, "axis must come after batch, and before repeat_from_axis.")
        parts = x.shape[:start], x.shape[start:axis], x.shape[axis:end], x.shape[end:]
        batches, rows, columns, repeats = map(math.prod, parts)
        return batches, rows, columns, repeats

    def infer(self, x: Spec, positions: Spec | None = None) -> Spec:
        require(
            (positions is None) == (self.mode in _TRIANGLES),
            'It takes lengths for mode="sequence", centres for "window", and else only x.',
        )
        expect_size("The second input", positions, self.sizes(x)[1])
        return x

    def run(self, x: Floats, positions: Indices | None = None) -> Result:
        _, rows, columns, _ = sizes = self.sizes(x)
        column = np.arange(columns, dtype=INT32).reshape(columns, 1)
        if positions is None:
            hidden = _TRIANGLES[self.mode](column, np.arange(rows, dtype=INT32).reshape(rows, 1, 1))
        elif self.mode == "sequence":
            hidden = column >= positions.reshape(rows, 1, 1)
        else:
            hidden = np.abs(column - positions.reshape(rows, 1, 1)) > self.radius
        filled = np.where(hidden, 0 if self.grad else self.fill_val, x.reshape(sizes))
        return filled.reshape(x.shape)

    def gradient(self, g: Backward) -> None:
        g.emit("SequenceMask", "dy positions -> dx", grad=1)
