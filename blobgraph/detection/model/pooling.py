"""A small square of features for each RoI, taken from the level that suits its size."""

from typing import Any

from blobgraph.detection.architecture import RoiHead
from blobgraph.detection.geometry import distributed_names, level_rule
from blobgraph.detection.model.layers import DetectionModel
from blobgraph.models import Features


def distribute(model: DetectionModel, rois: str) -> None:
    """Sort the RoIs with this name into their levels, if `pool` needs that."""
    config = model.config
    if config.fpn.fpn_on and not model.is_padded:
        model.net.DistributeFpnProposals(
            rois, distributed_names(rois, config), **level_rule(config)
        )


def pool(model: DetectionModel, rois: str, name: str, head: RoiHead) -> Features:
    net, config, side = model.net, model.config, head.roi_xform_resolution
    maps = {level: model.pyramid[level] for level in config.roi_levels}
    bins: dict[str, Any] = {"pooled_h": side, "pooled_w": side}
    ratio = head.roi_xform_sampling_ratio

    def from_level(level: int, suffix: str) -> Any:
        inputs, output = [maps[level].blob, rois + suffix], name + suffix
        grid = bins | {"spatial_scale": 1 / 2**level}
        if head.roi_xform_method == "RoIAlign":
            return net.RoIAlign(inputs, output, sampling_ratio=ratio, **grid)
        return net.RoIPoolF(inputs, [output, f"_argmax_{output}"], **grid)[0]

    if model.is_padded:
        inputs = [rois, *(x.blob for x in maps.values())]
        y = net.PyramidRoIAlign(inputs, name, sampling_ratio=ratio, **bins, **level_rule(config))
    elif config.fpn.fpn_on:
        parts = [from_level(level, f"_fpn{level}") for level in maps]
        shuffled, _ = net.Concat(parts, [f"{name}_shuffled", f"_concat_{name}"], axis=0)
        y = net.BatchPermutation([shuffled, f"{rois}_idx_restore_int32"], name)
    else:
        y = from_level(config.roi_levels[0], "")
    return Features(y, maps[config.roi_levels[0]].channels)
