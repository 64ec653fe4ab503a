"""Detectron's operators that crop and pick feature maps."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape, expect_size


def _narrowed(x: Spec, like: Shaped) -> Spec:
    expect_rank("The map", x, 4, 4)
    expect_rank("The second input", like, 3, 4)
    front, size = like.shape[:-2], like.shape[-2:]
    require(
        front == x.shape[: len(front)] and size[0] <= x.shape[2] and size[1] <= x.shape[3],
        f"A map of the shape {list(x.shape)} cannot be narrowed to {list(like.shape)}.",
    )
    return x.with_shape(*x.shape[:2], *size)


class SpatialNarrowAs(Operator):
    """The top left part of x that has the height and width of `like`, which may lack channels."""

    def infer(self, x: Spec, like: Spec) -> Spec:
        return _narrowed(x, like)

    def run(self, x: Numbers, like: Array) -> Result:
        return x[..., : like.shape[-2], : like.shape[-1]]

    gradient = via("SpatialNarrowAsGradient", "x.shape like.shape dy -> dx")


class SpatialNarrowAsGradient(Operator):
    def infer(self, x: Spec, like: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, _narrowed(x, like).shape)
        return dy.with_shape(*x.shape)

    def run(self, x: Array, like: Array, dy: Floats) -> Result:
        return np.pad(dy, [(0, whole - part) for whole, part in zip(x.shape, dy.shape)])


def _check_labels(x: Shaped, labels: Shaped) -> None:
    expect_rank("x", x, 1)
    expect_size("The labels, one for each row,", labels, x.shape[0])


class SampleAs(Operator):
    """The rows of x whose label is above zero."""

    def infer(self, x: Spec, labels: Spec) -> None:
        _check_labels(x, labels)

    def run(self, x: Floats, labels: Indices) -> Result:
        return x[labels.ravel() > 0]

    gradient = via("SampleAsGradient", "x.shape labels dy -> dx")


class SampleAsGradient(Operator):
    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        _check_labels(x, labels)
        return x

    def run(self, x: Floats, labels: Indices, dy: Floats) -> Result:
        is_kept, dx = labels.ravel() > 0, np.zeros_like(x)
        expect_shape("dy", dy, (int(is_kept.sum()), *x.shape[1:]))
        dx[is_kept] = dy
        return dx
