"""The operators that choose the best anchors of each of RetinaNet's levels."""

from typing import Any

import numpy as np

from blobgraph.detection.config import Config
from blobgraph.detection.exported.translation import FLOAT, INT64, PortableNet
from blobgraph.detection.geometry import Grid, grids


def best_anchors(portable: PortableNet, config: Config) -> tuple[Any, Any, Any]:
    """Their scores, corners and deltas. A row of scores is zero but in the column of its class."""
    net, all_grids = portable.net, grids(config)
    thresholds = [config.retinanet.inference_th] * (len(all_grids) - 1) + [0]
    by_level = [_best_of_level(portable, config, *pair) for pair in zip(all_grids, thresholds)]
    scores, slots, anchors, deltas = (
        portable.joined(list(parts), f"retnet_best_{kind}", axis=0)
        for parts, kind in zip(zip(*by_level), ("scores", "slots", "anchors", "deltas"))
    )
    columns = portable.constant("class_slots", np.arange(config.model.num_classes) - 1, np.int64)
    is_own = net.EQ([net.ExpandDims(slots, "retnet_slots", dims=[1]), columns], "retnet_is_own")
    shares = net.Cast(is_own, "retnet_one_hot", to=FLOAT)
    table = net.Mul([shares, net.ExpandDims(scores, "retnet_scores", dims=[1])], "cls_prob")
    return table, anchors, deltas


def _best_of_level(
    portable: PortableNet, config: Config, grid: Grid, threshold: float
) -> tuple[Any, Any, Any, Any]:
    """Scores, their classes from 0, and their anchors and deltas. Scores that fail become zero."""
    net, probabilities = portable.net, f"retnet_cls_prob{grid.suffix}"

    def named(role: str) -> str:
        return f"retnet_{role}{grid.suffix}"

    def by_anchor(blob: str, role: str, *row: int) -> Any:
        return portable.reshaped(net.NCHW2NHWC(blob, named(f"{role}_nhwc")), named(role), -1, *row)

    def divided(numbers: Any, divisor: Any, quotient: str, remainder: str) -> tuple[Any, Any]:
        times = net.Div([numbers, divisor], named(quotient))
        whole = net.Mul([times, divisor], named(f"{quotient}_starts"))
        return times, net.Sub([numbers, whole], named(remainder))

    # If a level has too few, TopK adds scores of 0 at the place -1. Failures get place 0.
    flat, count = by_anchor(probabilities, "flat_probs"), config.retinanet.pre_nms_top_n
    scores, places = net.TopK(flat, [named("top"), named("places")], k=count)
    passes = net.GT([scores, portable.constant(named("threshold"), [threshold])], named("passes"))
    scores = net.Mul([scores, net.Cast(passes, named("weights"), to=FLOAT)], named("scores"))

    classes = portable.constant("class_count", [config.model.num_classes - 1], np.int64)
    kinds = portable.constant("anchor_count", [len(grid.anchors)], np.int64)
    real = net.Mul([places, net.Cast(passes, named("flags"), to=INT64)], named("real_places"))
    rows, slots = divided(real, classes, "rows", "slots")
    cells, kind = divided(rows, kinds, "cells", "kinds")
    y, x = divided(cells, net.Shape(probabilities, named("width"), axes=[3]), "y", "x")
    steps, _ = net.Concat([x, y, x, y], [named("steps"), named("ones")], axis=1, add_axis=1)
    steps = net.Cast(steps, named("float_steps"), to=FLOAT)
    shifts = net.Scale(steps, named("shifts"), scale=float(grid.stride))
    top_left = portable.constant(named("cell_anchors"), grid.anchors)
    anchors = net.Add([net.Gather([top_left, kind], named("unshifted")), shifts], named("anchors"))
    deltas = by_anchor(f"retnet_bbox_pred{grid.suffix}", "flat_deltas", 4)
    return scores, slots, anchors, net.Gather([deltas, rows], named("deltas"))
