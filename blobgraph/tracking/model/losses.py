"""The losses. Their labels are the blobs that `samples.as_blobs` makes."""

from typing import Any

from blobgraph import core
from blobgraph.core import BlobReference


def cls_loss(net: core.Net, cls: BlobReference, anchors: int) -> Any:
    """The classification loss, in which all positives together weigh as much as all negatives."""
    by_class, _ = net.Reshape(cls, ["cls_by_class", "cls_shape"], shape=[-1, 2, anchors])
    pairs = net.Transpose(by_class, "cls_pairs", axes=[0, 2, 1])
    halves = [
        net.SoftmaxWithLoss(
            [pairs, "labels", f"is_{group}"],
            [f"{group}_softmax", f"{group}_loss"],
            axis=2,
            scale=0.5,
        )[1]
        for group in ("positive", "negative")
    ]
    return net.Sum(halves, "cls_loss")


def l1_loss(net: core.Net, loc: BlobReference, batch_size: int) -> Any:
    """For anchors: the weighted distance of their deltas from the right ones."""
    errors = net.Mul([net.Sub([loc, "deltas"], "loc_errors"), "delta_weights"], "weighted_errors")
    total = net.SumElements(net.Abs(errors, "loc_distances"), "loc_distance")
    return net.Scale(total, "loc_loss", scale=1 / batch_size)


def iou_loss(net: core.Net, distances: BlobReference) -> Any:
    """For points: minus the logarithm of their boxes' overlap, as a mean over the positive ones.

    Both areas get one pixel more, which keeps the logarithm finite.
    """

    def area(sides: Any, name: str) -> Any:
        before, after = net.Split(sides, [f"{name}_before", f"{name}_after"], axis=1)
        size = net.Add([before, after], f"{name}_size")
        width, height = net.Split(size, [f"{name}_width", f"{name}_height"], axis=1)
        return net.Mul([width, height], f"{name}_area")

    one = net.ConstantFill([], "iou_one", shape=[], value=1.0)
    shared = area(net.Min([distances, "deltas"], "shared_sides"), "shared")
    areas = net.Add([area(distances, "found"), area("deltas", "true")], "both_areas")
    union, intersection = (
        net.Add([x, one], f"{x}_plus_one") for x in (net.Sub([areas, shared], "union"), shared)
    )
    losses = net.Log(net.Div([union, intersection], "inverse_iou"), "iou_losses")
    weighted = net.Mul([net.FlattenToVec(losses, "flat_iou_losses"), "is_positive"], "own_losses")
    count = net.Max([net.SumElements("is_positive", "positives"), one], "positives_or_one")
    return net.Div([net.SumElements(weighted, "iou_loss_sum"), count], "loc_loss")
