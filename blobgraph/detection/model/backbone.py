"""ResNet, and the feature pyramid on top of it."""

import re
from typing import Any

from blobgraph.detection.model.layers import XAVIER, DetectionModel, unscoped
from blobgraph.models import RESNET_BLOCKS, Bottleneck, Features, Layers, resnet_features

_BRANCHES = {"conv1": "2a", "conv2": "2b", "conv3": "2c", "downsample.0": "1"}


def detectron_name(conv: str) -> str:
    """For timm's name of a convolution: "layer1.0.conv2" is "res2_0_branch2b"."""
    if found := re.fullmatch(r"layer(\d)\.(\d+)\.(.+)", conv):
        return f"res{int(found[1]) + 1}_{found[2]}_branch{_BRANCHES[found[3]]}"
    return conv


def affine_name(conv: str) -> str:
    """The frozen normalization after the convolution with this name of Detectron's."""
    return "res_conv1_bn" if conv == "conv1" else f"{conv}_bn"


class _DetectronLayers(Layers):
    """A ResNet's layers with Detectron's names, and frozen normalizations."""

    model: DetectionModel

    def conv(
        self, x: Features, name: str, channels: int, kernel: int, bias: bool = False, **window: Any
    ) -> Features:
        window = {key: window[key] for key in ("stride", "group") if key in window}
        name = detectron_name(name)
        return self.model.conv(x, name, channels, kernel, no_bias=not bias, **window)

    def batch_norm(self, x: Features, name: str) -> Features:
        conv, last = unscoped(x.blob), "2c" if self.model.config.model.has_bottlenecks else "2b"
        is_summed = conv.endswith(("branch1", f"branch{last}"))
        return self.model.affine(x, affine_name(conv), in_place=not is_summed)

    def max_pool(self, x: Features, name: str, kernel: int, **window: Any) -> Features:
        return super().max_pool(x, "pool1", kernel, **window)

    def add(self, x: Features, shortcut: Features, name: str) -> Features:
        """In place, but for the last block of a stage."""
        stage, index = map(int, re.findall(r"\d+", name))
        is_last = index + 1 == RESNET_BLOCKS[self.model.config.model.depth][stage - 1]
        total = f"res{stage + 1}_{index}_sum" if is_last else x.blob
        return x._replace(blob=self.model.net.Sum([x.blob, shortcut.blob], total))


def add_resnet(model: DetectionModel) -> dict[int, Features]:
    """The output of each stage, from 2 to 5."""
    config, layers = model.config, _DetectronLayers(model, is_test=True)
    resnets, images = config.resnets, model.input("data", 3)
    bottleneck = Bottleneck(resnets.num_groups, resnets.width_per_group, resnets.stride_1x1)

    def freeze(number: int, x: Features) -> None:
        if number + 1 <= config.train.freeze_at:  # Detectron counts the stem as stage 1
            model.freeze(x)

    _, *stages = resnet_features(
        layers, images, config.model.depth, bottleneck=bottleneck, after_stage=freeze
    )
    return dict(enumerate(stages, 2))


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
