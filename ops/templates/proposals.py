"""Making and collecting proposals, and spreading anchors' targets, on any device."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.interface import Buffer, Layout, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import BOOL, FLOAT32, INT32, INT64
from blobgraph.ops.detection.boxes import NO_IMAGE
from blobgraph.ops.detection.padded_proposals import GeneratePaddedProposals
from blobgraph.ops.detection.proposals import CollectRpnProposals
from blobgraph.ops.detection.targets import ScatterToAnchors
from blobgraph.ops.templates.interface import Axis, Rows, Templates
from blobgraph.ops.templates.registry import has_usual_dtypes, templated
from blobgraph.sizes import smallest


class Suppression(NamedTuple):
    """Lists of boxes, each from best to worst, that are suppressed independently."""

    boxes: Buffer
    lists: int
    length: int
    threshold: float
    limit: int
    """The most that are kept of a list, if it is positive."""
    groups: Buffer | None = None
    is_usable: Buffer | None = None
    """A box for which this is false is passed over, whatever it holds."""

    @property
    def most(self) -> int:
        return smallest(self.limit, self.length) if self.limit > 0 else self.length


def _split(number: Any, base: int) -> tuple[Any, Any]:
    """The quotient and the remainder, as float64, in which both are exact."""
    quotient = np.floor(number / base)
    return quotient, number - quotient * base


def _moved_anchors(t: Templates, node: Node[Any], best: Rows, count: int) -> Buffer:
    """The boxes of the best anchors: `decode` and then `clip`, for one coordinate at a time."""
    b, op, (scores, deltas, im_info) = t.b, node.op, node.inputs
    images, kinds, height, width = scores.shape
    moves, anchors = b.scratch(4 * best.length), b.scratch(4 * best.length)
    t.gather(b.read(deltas, Layout.CHANNELS_LAST), Axis(1, scores.size, 4), best, moves)
    kind = t.compute(lambda at: at % kinds, (best.length,), View(best.numbers, (1,)))
    t.gather(b.table(op.cell), Axis(1, kinds, 4), Rows(kind, best.length), anchors)

    def coordinate(at: Any, is_end: Any, is_y: Any, size: Any, *pairs: Any) -> Any:
        start, end, shift, growth = pairs
        row, column = _split(_split(at // kinds, height * width)[1], width)
        offset = np.where(is_y, row, column).astype(FLOAT32) * op.stride
        start, end = start + offset, end + offset
        side = end - start + 1
        centre = start + side / 2 + shift * side
        half = side * np.exp(np.minimum(growth, op.largest_growth)) / 2
        return np.maximum(
            np.minimum(np.where(is_end, centre + half - 1, centre - half), size - 1), 0
        )

    second = b.table(np.array([False, True]))
    return t.compute(
        coordinate,
        (images, count, 2, 2),
        View(best.numbers, (count, 1, 0, 0)),
        View(second, (0, 0, 1, 0)),
        View(second, (0, 0, 0, 1)),
        View(b.read(im_info) + 1, (3, 0, 0, -1)),
        *(View(x + at, (4 * count, 4, 0, 1)) for x in (anchors, moves) for at in (0, 2)),
    )


def lower_proposals(
    t: Templates,
    node: Node[GeneratePaddedProposals],
    suppress: Callable[[Builder, Suppression, Buffer], None],
) -> None:
    """GeneratePaddedProposals, given the device's kernel for suppression."""
    b, op, (scores, _, im_info) = t.b, node.op, node.inputs
    images, kinds, height, width = scores.shape
    axis = Axis(images, kinds * height * width, 1)
    count = op.rows_per_image(axis.length)
    total, info = images * count, b.read(im_info)
    t.check(lambda x: np.isfinite(x) & (x > 0), (im_info.size,), View(info, (1,)))

    # With the channels last, the anchors lie in the order that settles ties.
    given = View(b.read(scores, Layout.CHANNELS_LAST), (1,))
    keys = t.compute(lambda x: np.where(np.isnan(x), -np.inf, x), (scores.size,), given)
    ranks, best, found = t.integers(total), Rows(t.integers(total), total), b.scratch(total)
    t.top(keys, axis, 1, count, ranks)
    t.take(keys, axis, count, ranks, found, best.numbers)
    boxes = _moved_anchors(t, node, best, count)

    def usable(score: Any, scale: Any, x1: Any, y1: Any, x2: Any, y2: Any) -> Any:
        return (score > -np.inf) & op.is_large(x1, x2, scale) & op.is_large(y1, y2, scale)

    corners = (View(boxes + at, (4 * count, 4)) for at in range(4))
    facts = View(found, (count, 1)), View(info + 2, (3, 0)), *corners
    is_usable, is_kept = t.compute(usable, (images, count), *facts), b.scratch(total, BOOL)
    rule = op.nms_thresh, op.post_nms_topN
    suppress(b, Suppression(boxes, images, count, *rule, is_usable=is_usable), is_kept)

    def field(column: Any, stays: Any, at: Any, *box: Any) -> Any:
        value = np.where(stays, _split(at, axis.length)[0].astype(FLOAT32), NO_IMAGE)
        for number, corner in enumerate(box, 1):
            value = np.where(column == number, np.where(stays, corner, 0), value)
        return value

    columns = View(b.table(np.arange(5, dtype=INT32)), (0, 1))
    rows = View(is_kept, (1, 0)), View(best.numbers, (1, 0))
    rois, roi_scores = map(b.write, node.outputs)
    t.compute(
        field, (total, 5), columns, *rows, *(View(boxes + n, (4, 0)) for n in range(4)), y=rois
    )
    scored = View(is_kept, (1,)), View(found, (1,))
    t.compute(lambda stays, x: np.where(stays, x, -np.inf), (total,), *scored, y=roi_scores)


@templated(CollectRpnProposals)
def collect(t: Templates, b: Builder, node: Node[CollectRpnProposals]) -> None:
    levels, (y,) = len(node.inputs) // 2, node.outputs
    total = sum(scores.size for scores in node.inputs[levels:])
    rois, scores = b.scratch(5 * total), b.scratch(total)
    for end, parts in (rois, node.inputs[:levels]), (scores, node.inputs[levels:]):
        for part in parts:
            b.copy(b.read(part), end, part.size)
            end += part.size
    for part in node.inputs[levels:]:
        t.check(lambda score: ~np.isnan(score), (part.size,), View(b.read(part), (1,)))
    best = Rows(t.integers(y.shape[0]), y.shape[0])
    t.top(scores, Axis(1, total, 1), 1, best.length, best.numbers)
    t.gather(rois, Axis(1, total, 5), best, b.write(y))


@templated(ScatterToAnchors, when=has_usual_dtypes)
def scatter_to_anchors(t: Templates, b: Builder, node: Node[ScatterToAnchors]) -> None:
    op, (places, *values) = node.op, node.inputs
    count, given = places.shape[0], b.read(places)

    def is_valid(level: Any, at: Any, end: Any) -> Any:
        return (level.astype(INT64) != op.level) | ((at >= 0) & (at < end))

    ends = View(b.table(np.array(op.shape, INT64)), (0, 1))
    t.check(is_valid, (count, 4), View(given, (5, 0)), View(given + 1, (5, 1)), ends)

    def position(strides: tuple[int, ...], offset: Any, level: Any, *place: Any) -> Any:
        at = sum((index.astype(INT64) * stride for index, stride in zip(place, strides)), offset)
        return np.where(level.astype(INT64) == op.level, at, -1)

    columns = [View(given + column, (5, 0)) for column in range(5)]
    for rows, fill, y in zip(values, op.fills, node.outputs):
        width, (image, channel, *grid) = rows.shape[1], Layout.CHANNELS_LAST.strides(y.spec)
        offsets = View(b.table(channel * np.arange(width, dtype=INT64)), (0, 1))
        locate = partial(position, (image, width * channel, *grid))
        at = Rows(t.compute(locate, rows.shape, offsets, *columns), rows.size)
        maps, filler = b.write(y, Layout.CHANNELS_LAST), np.array([fill]).astype(y.spec.dtype)
        t.compute(np.positive, (y.size,), View(b.table(filler), (0,)), y=maps)
        t.assign(b.read(rows), 1, at, maps)
