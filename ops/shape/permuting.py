"""Operators that put a tensor's elements in another order."""

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Result, Shape, Spec
from blobgraph.ops.common import expect_rank
from blobgraph.ops.nn.windows import Ordered


class _Permuting(Operator):
    follows_sizes = True

    def permutation(self, x: Spec) -> Shape:
        raise NotImplementedError

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(*(x.shape[axis] for axis in self.permutation(x)))

    def run(self, x: Array) -> Result:
        return x.transpose(self.permutation(Spec.of(x)))


class Transpose(_Permuting):
    """x with its axes in the order `axes`, by default reversed."""

    axes: tuple[int, ...] = ()

    def permutation(self, x: Spec) -> Shape:
        require(
            not self.axes or sorted(self.axes) == list(range(x.ndim)),
            f"axes={list(self.axes)} must name each axis from 0 to {x.ndim - 1} once.",
        )
        return self.axes or tuple(reversed(range(x.ndim)))

    def gradient(self, g: Backward) -> None:
        inverse = {"axes": np.argsort(self.axes).tolist()} if self.axes else {}
        g.emit("Transpose", "dy -> dx", inherit=False, **inverse)


class NCHW2NHWC(_Permuting):
    """x with its channels moved from the second axis to the last."""

    def permutation(self, x: Spec) -> Shape:
        expect_rank("x", x, 3)
        return (0, *range(2, x.ndim), 1)

    gradient = via("NHWC2NCHW", "dy -> dx")


class NHWC2NCHW(_Permuting):
    """x with its channels moved from the last axis to the second."""

    def permutation(self, x: Spec) -> Shape:
        expect_rank("x", x, 3)
        return (0, x.ndim - 1, *range(1, x.ndim - 1))

    gradient = via("NCHW2NHWC", "dy -> dx")


class _Shuffling(Ordered):
    keeps_shape = True
    group: int = 1

    def infer(self, x: Spec) -> Spec:
        channels = self.split_shape(x)[1]
        require(
            self.group > 0 and channels % self.group == 0,
            f"group={self.group} must be positive and divide the {channels} channels.",
        )
        return x

    def transposed(self, x: Array, rows: int) -> Array:
        """x with its channels, taken as a matrix of this many rows, transposed."""
        axis = 1 if self.order == "NCHW" else x.ndim - 1
        matrix = rows, x.shape[axis] // max(rows, 1)
        split = x.reshape(*x.shape[:axis], *matrix, *x.shape[axis + 1 :])
        return np.swapaxes(split, axis, axis + 1).reshape(x.shape)


class ChannelShuffle(_Shuffling):
    """x with the channels of its `group` groups interleaved, as in ShuffleNet."""

    def run(self, x: Array) -> Result:
        return self.transposed(x, self.group)

    gradient = via("ChannelShuffleGradient", "dy -> dx")


class ChannelShuffleGradient(_Shuffling):
    def run(self, dy: Array) -> Result:
        return self.transposed(dy, self.split_shape(dy)[1] // self.group)
