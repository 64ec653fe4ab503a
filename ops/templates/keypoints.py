"""The peaks of heat maps."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.detection.keypoints import NEIGHBOURS, HeatmapMaxKeypoint, keypoint, neighbour
from blobgraph.ops.templates.interface import Axis, Groups, Rows, Templates
from blobgraph.ops.templates.registry import templated


def _patches(t: Templates, x: Buffer, cells: Buffer, maps: int, height: int, width: int) -> Buffer:
    """[9, maps]: the values around one cell of each map."""

    def position(start: Any, cell: Any, down: Any, across: Any) -> Any:
        return start + neighbour(cell, down, across, height, width)

    starts = View(t.b.table(height * width * np.arange(maps)), (0, 1))
    steps = (View(t.b.table(each), (1, 0)) for each in NEIGHBOURS)
    rows = Rows(t.compute(position, (9, maps), starts, View(cells, (0, 1)), *steps), 9 * maps)
    patches = t.b.scratch(rows.length)
    t.gather(x, Axis(1, maps * height * width, 1), rows, patches)
    return patches


def _chances(t: Templates, x: Buffer, maxima: Buffer, maps: int, area: int) -> Buffer:
    """The greatest value of each map's softmax."""
    pairs, sums = (View(x, (area, 1)), View(maxima, (1, 0))), t.b.scratch(maps)
    terms = t.compute(lambda value, most: np.exp(value - most), (maps, area), *pairs)
    t.reduce(
        terms, Axis(maps, area, 1), Groups(1, t.b.table(np.array([0, area])), None, area), sums
    )
    return t.compute(np.reciprocal, (maps,), View(sums, (1,)))


@templated(HeatmapMaxKeypoint)
def peaks(t: Templates, b: Builder, node: Node[HeatmapMaxKeypoint]) -> None:
    (heatmaps, boxes), (y,) = node.inputs, node.outputs
    count, kinds, height, width = heatmaps.shape
    x, maps, area = b.read(heatmaps), count * kinds, height * width
    t.check(np.isfinite, (boxes.size,), View(b.read(boxes), (1,)))
    t.top(x, Axis(maps, area, 1), 1, 1, cells := t.integers(maps))
    patches = _patches(t, x, cells, maps, height, width)
    if node.op.should_output_softmax:
        chances = _chances(t, x, patches + 4 * maps, maps, area)
    else:
        chances = b.table(np.zeros(maps, FLOAT32))

    def result(row: Any, chance: Any, cell: Any, *others: Any) -> Any:
        for at, number in enumerate(keypoint(cell, others[:4], others[4:], height, width)):
            chance = np.where(row == at, number, chance)
        return chance

    rows, of_map = View(b.table(np.arange(4)), (0, 1, 0)), (kinds, 0, 1)
    box = (View(b.read(boxes) + at, (boxes.shape[1], 0, 0)) for at in range(4))
    patch = (View(patches + at * maps, of_map) for at in range(9))
    sources = rows, View(chances, of_map), View(cells, of_map), *box, *patch
    t.compute(result, y.shape, *sources, y=b.write(y))
