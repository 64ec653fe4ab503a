"""Masks and codes that follow from where in a sequence an element lies."""

import itertools
import math
from typing import Literal

import numpy as np

from blobgraph.autograd import Backward, no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Result, Shape, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_size

_TRIANGLES = {
    "upper": np.greater,
    "lower": np.less,
    "upperdiag": np.greater_equal,
    "lowerdiag": np.less_equal,
}


class SequenceMask(Operator):
    """x with `fill_val` in some places. Its columns are the dimensions from `axis` onwards.

    The mode "sequence" fills each row from the column that `marks` has for it, and "window" all
    that is further than `radius` from that column. The others fill a triangle, which includes the
    diagonal if their name says so. The dimensions up to `batch`, and those from
    `repeat_from_axis` onwards, all get the same mask. With `grad`, it fills with zeros.
    """

    keeps_shape = True
    mode: Literal["sequence", "window", "upper", "lower", "upperdiag", "lowerdiag"]
    axis: int = 1
    radius: int = 10
    fill_val: float = -math.inf
    batch: int | None = None
    repeat_from_axis: int | None = None
    grad: bool = False

    def blocks(self, x: Shaped) -> Shape:
        """The numbers of examples, rows, columns and repeats."""
        rows = 0 if self.batch is None else checked_axis(self.batch, x.ndim, "batch") + 1
        repeats = x.ndim
        if self.repeat_from_axis is not None:
            repeats = checked_axis(self.repeat_from_axis, x.ndim, "repeat_from_axis")
        columns = x.ndim if self.axis == x.ndim else checked_axis(self.axis, x.ndim)
        require(rows <= columns <= repeats, "`axis` must lie between batch and repeat_from_axis.")
        cuts = 0, rows, columns, repeats, x.ndim
        return tuple(math.prod(x.shape[start:end]) for start, end in itertools.pairwise(cuts))

    def infer(self, x: Spec, marks: Spec | None = None) -> Spec:
        needs_marks = self.mode not in _TRIANGLES
        require(
            needs_marks == (marks is not None),
            f'The mode "{self.mode}" takes {"a" if needs_marks else "no"} second input.',
        )
        require(0 <= self.radius < 2**31, f"radius={self.radius} is out of range.")
        expect_size("The second input, with one for each row,", marks, self.blocks(x)[1])
        return x

    def run(self, x: Floats, marks: Indices | None = None) -> Result:
        _, height, width, _ = blocks = self.blocks(x)
        columns = np.arange(width)[:, None]
        if marks is None:
            is_masked = _TRIANGLES[self.mode](columns, np.arange(height)[:, None, None])
        elif self.mode == "sequence":
            is_masked = columns >= marks.reshape(height, 1, 1)
        else:
            centres = marks.reshape(height, 1, 1)
            is_masked = (columns - self.radius > centres) | (columns + self.radius < centres)
        filled = np.where(is_masked, 0 if self.grad else self.fill_val, x.reshape(blocks))
        return filled.reshape(x.shape)

    def gradient(self, g: Backward) -> None:
        g.emit("SequenceMask", "dy marks -> dx", grad=True)


class SinusoidPositionEncoding(Operator):
    """`embedding_size` floats for each position (Vaswani et al., 2017).

    The i-th is `amplitude` times the sine, or for odd i the cosine, of
    position / `alpha` ^ (i / `embedding_size`).
    """

    embedding_size: int = 100
    alpha: float = 10000.0
    amplitude: float = 1.0
    gradient = no_gradient

    def infer(self, positions: Spec) -> Spec:
        require(min(self.embedding_size, self.alpha) > 0, "embedding_size and alpha must be > 0.")
        return Spec((*positions.shape, self.embedding_size))

    def run(self, positions: Indices) -> Result:
        at = np.arange(self.embedding_size)
        rates = (self.alpha ** (-at / self.embedding_size)).astype(np.float32)
        angles = positions.astype(np.float32)[..., None] * rates
        return self.amplitude * np.where(at % 2 == 0, np.sin(angles), np.cos(angles))
