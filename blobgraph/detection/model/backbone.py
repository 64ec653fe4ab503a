"""ResNet, and the feature pyramid on top of it."""

from typing import Any

from blobgraph.detection.model.layers import XAVIER, DetectionModel, Features, unscoped
from blobgraph.models import RESNET_BLOCKS


def add_resnet(model: DetectionModel) -> dict[int, Features]:
    """The output of each stage, from 2 to 5."""
    x = model.conv(model.input("data", 3), "conv1", 64, 7, stride=2, no_bias=True)
    x = model.relu(model.affine(x, "res_conv1_bn", in_place=True))
    x = x._replace(blob=model.net.MaxPool(x.blob, "pool1", kernel=3, pad=1, stride=2))
    stages = {}
    for stage, count in enumerate(RESNET_BLOCKS[model.config.model.depth], 2):
        for index in range(count):
            stride = 2 if stage > 2 and index == 0 else 1
            x = _block(
                model, x, f"res{stage}_{index}", 2 ** (stage - 2), stride, index + 1 == count
            )
        if stage <= model.config.train.freeze_at:
            model.freeze(x)
        stages[stage] = x
    return stages


def _block(
    model: DetectionModel, x: Features, name: str, widening: int, stride: int, is_last: bool
) -> Features:
    def unit(
        x: Features, branch: str, channels: int, kernel: int, is_inner: bool, **window: Any
    ) -> Features:
        y = model.conv(x, f"{name}_branch{branch}", channels, kernel, no_bias=True, **window)
        y = model.affine(y, f"{name}_branch{branch}_bn", in_place=is_inner)
        return model.relu(y) if is_inner else y

    resnets = model.config.resnets
    if model.config.model.has_bottlenecks:
        width = resnets.num_groups * resnets.width_per_group * widening
        first, second = (stride, 1) if resnets.stride_1x1 else (1, stride)
        y = unit(x, "2a", width, 1, True, stride=first)
        y = unit(y, "2b", width, 3, True, stride=second, group=resnets.num_groups)
        y = unit(y, "2c", 256 * widening, 1, False)
    else:
        y = unit(x, "2a", 64 * widening, 3, True, stride=stride)
        y = unit(y, "2b", 64 * widening, 3, False)
    if x.channels != y.channels:
        x = unit(x, "1", y.channels, 1, False, stride=stride)
    total = model.net.Sum([y.blob, x.blob], f"{name}_sum" if is_last else y.blob)
    return model.relu(y._replace(blob=total))


def add_pyramid(model: DetectionModel, stages: dict[int, Features]) -> dict[int, Features]:
    """The features of each level that the proposals or the heads use."""
    fpn, net = model.config.fpn, model.net
    names = {level: unscoped(x.blob) for level, x in stages.items()}
    lateral_fill = ("ConstantFill", {}) if fpn.zero_init_lateral else XAVIER
    inner = {5: model.conv(stages[5], f"fpn_inner_{names[5]}", fpn.dim, 1)}
    for level in range(4, min(fpn.roi_min_level, fpn.rpn_min_level) - 1, -1):
        name = f"fpn_inner_{names[level]}"
        lateral = model.conv(stages[level], f"{name}_lateral", fpn.dim, 1, lateral_fill)
        above = net.UpsampleNearest(inner[level + 1].blob, f"{name}_topdown", scale=2)
        inner[level] = lateral._replace(blob=net.Sum([lateral.blob, above], name))
    levels = {level: model.conv(x, f"fpn_{names[level]}", fpn.dim, 3) for level, x in inner.items()}
    if fpn.rpn_max_level == 6:
        name = f"fpn_{names[5]}_subsampled_2x"
        levels[6] = Features(net.MaxPool(levels[5].blob, name, kernel=1, stride=2), fpn.dim)
    if model.config.train.freeze_conv_body:
        for x in levels.values():
            model.freeze(x)
    return levels
