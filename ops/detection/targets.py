"""Spreading the few targets that count over the large blobs that Detectron's losses read."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Indices, Numbers
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.proto.dtypes import kind_of


class ScatterToAnchors(Operator):
    """Maps [N, A·C, H, W] that hold rows of C values at some anchors, and a fill at the others.

    `shape` is [N, A, H, W]. Each of the `places` is a row (level, image, anchor, y, x), and only
    those of this `level` count. Each further input has a row for each place, and gives one map,
    which is filled with its number in `fills`. Of repeated places, the last one counts.
    """

    outputs = "maps*"
    shape: tuple[int, ...]
    level: int = 0
    fills: tuple[int, ...]
    gradient = no_gradient

    def infer(self, places: Spec, *values: Spec) -> Specs:
        require(len(self.shape) == 4 and min(self.shape) > 0, "shape must be 4 positive numbers.")
        require(
            len(values) == len(self.output_names) == len(self.fills) > 0,
            "It needs an output, and a number in `fills`, for each input after the places.",
        )
        expect_rank("The places", places, 2, 2)
        expect_shape("The places", places, (places.shape[0], 5))
        for name, rows in zip(self.input_names[1:], values):
            require(kind_of(rows.dtype) in "fi", f'"{name}" must hold floats or integers.')
            expect_rank(f'"{name}"', rows, 2, 2)
            expect_shape(f'"{name}"', rows, (places.shape[0], rows.shape[1]))
        images, anchors, *grid = self.shape
        return [rows.with_shape(images, anchors * rows.shape[1], *grid) for rows in values]

    def run(self, places: Indices, *values: Array) -> Arrays:
        is_here = places[:, 0] == self.level
        image, anchor, y, x = columns = places[is_here, 1:].T
        for role, column, end in zip(("image", "anchor", "row", "column"), columns, self.shape):
            check_indices(f"The {role}", column, end)
        images, anchors, *grid = self.shape
        maps = []
        for rows, fill in zip(values, self.fills):
            width = rows.shape[1]
            spread = np.full((images, anchors, width, *grid), np.array(fill).astype(rows.dtype))
            spread[image, anchor, :, y, x] = rows[is_here]
            maps.append(spread.reshape(images, anchors * width, *grid))
        return maps


class ScatterToClasses(Operator):
    """Rows with C numbers for each class: those of x [R, C] at the row's class, and else `fill`."""

    num_classes: int
    fill: int = 0
    gradient = no_gradient

    def infer(self, x: Spec, classes: Spec) -> Spec:
        require(self.num_classes > 0, f"num_classes={self.num_classes} must be positive.")
        Spec((self.num_classes,)).check_limits()
        expect_rank("x", x, 2, 2)
        expect_shape("The classes", classes, x.shape[:1])
        return x.with_shape(x.shape[0], self.num_classes * x.shape[1])

    def run(self, x: Numbers, classes: Indices) -> Result:
        check_indices("The class", classes, self.num_classes)
        is_own = classes[:, None, None] == np.arange(self.num_classes)[:, None]
        spread = np.where(is_own, x[:, None], np.array(self.fill).astype(x.dtype))
        return spread.reshape(x.shape[0], self.num_classes * x.shape[1])
