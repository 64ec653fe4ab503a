"""ResNet, and the feature pyramid on top of it."""

import re
from typing import Any

from blobgraph.detection.model.layers import XAVIER, DetectionModel, Fill, unscoped
from blobgraph.models import (
    RESNET_BLOCKS,
    Bottleneck,
    Features,
    Layers,
    Stage,
    resnet_features,
    resnet_stage,
)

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
    """A ResNet's layers with Detectron's names, which follow a `tag`, and its normalizations."""

    model: DetectionModel

    def __init__(self, model: DetectionModel, tag: str = "") -> None:
        super().__init__(model, is_test=True)
        resnets, self._tag = model.config.resnets, tag
        self.bottleneck = Bottleneck(
            resnets.num_groups, resnets.width_per_group, resnets.stride_1x1
        )

    def conv(
        self, x: Features, name: str, channels: int, kernel: int, bias: bool = False, **window: Any
    ) -> Features:
        window = {key: window[key] for key in ("stride", "group") if key in window}
        name = self._tag + detectron_name(name)
        return self.model.conv(x, name, channels, kernel, no_bias=not bias, **window)

    def batch_norm(self, x: Features, name: str) -> Features:
        config, conv = self.model.config, unscoped(x.blob)
        resnets, is_shortcut = config.resnets, conv.endswith("branch1")
        in_block = resnets.shortcut_func if is_shortcut else resnets.trans_func
        if "_gn_" in (resnets.stem_func if conv == "conv1" else in_block):
            return self.model.group_norm(x)
        is_summed = is_shortcut or conv.endswith("2c" if config.model.has_bottlenecks else "2b")
        return self.model.affine(x, affine_name(conv), in_place=not is_summed)

    def max_pool(self, x: Features, name: str, kernel: int, **window: Any) -> Features:
        return super().max_pool(x, "pool1", kernel, **window)

    def add(self, x: Features, shortcut: Features, name: str) -> Features:
        """In place, but for the last block of a stage."""
        stage, index = map(int, re.findall(r"\d+", name))
        is_last = index + 1 == RESNET_BLOCKS[self.model.config.model.depth][stage - 1]
        total = f"{self._tag}res{stage + 1}_{index}_sum" if is_last else x.blob
        return x._replace(blob=self.model.net.Sum([x.blob, shortcut.blob], total))


def add_body(model: DetectionModel) -> dict[int, Features]:
    """The features of each level that the anchors or the heads use."""
    config = model.config
    stages = _add_resnet(model, last=5 if config.fpn.fpn_on else 4)
    levels = _add_pyramid(model, stages) if config.fpn.fpn_on else {4: stages[4]}
    if config.train.freeze_conv_body:
        for x in levels.values():
            model.freeze(x)
    return levels


def _add_resnet(model: DetectionModel, last: int) -> dict[int, Features]:
    """The output of each stage, from 2 on. Detectron counts the stem as stage 1."""
    config, layers = model.config, _DetectronLayers(model)

    def freeze(number: int, x: Features) -> None:
        if number + 1 <= config.train.freeze_at:
            model.freeze(x)

    _, *stages = resnet_features(
        layers,
        model.input("data", 3),
        config.model.depth,
        [Stage(stride=1), *[Stage()] * (last - 2)],
        bottleneck=layers.bottleneck,
        after_stage=freeze,
    )
    return dict(enumerate(stages, 2))


def add_res5(model: DetectionModel, x: Features, stride: int, tag: str = "") -> Features:
    """The stage that a C4 body lacks, on the features of RoIs."""
    layers, depth = _DetectronLayers(model, tag), model.config.model.depth
    return resnet_stage(layers, x, depth, 4, Stage(stride), layers.bottleneck)


def _add_pyramid(model: DetectionModel, stages: dict[int, Features]) -> dict[int, Features]:
    fpn, net = model.config.fpn, model.net
    used = [*fpn.roi_levels] * fpn.multilevel_rois + [*fpn.rpn_levels] * fpn.multilevel_rpn
    names = {level: unscoped(x.blob) for level, x in stages.items()}

    def conv(x: Features, name: str, kernel: int, fill: Fill = XAVIER) -> Features:
        return model.conv_unit(x, name, fpn.dim, kernel, fill, fpn.use_gn)

    lateral_fill = ("ConstantFill", {}) if fpn.zero_init_lateral else XAVIER
    inner = {5: conv(stages[5], f"fpn_inner_{names[5]}", 1)}
    for level in range(4, min(used) - 1, -1):
        name = f"fpn_inner_{names[level]}"
        lateral = conv(stages[level], f"{name}_lateral", 1, lateral_fill)
        above = net.UpsampleNearest(inner[level + 1].blob, f"{name}_topdown", scale=2)
        inner[level] = lateral._replace(blob=net.Sum([lateral.blob, above], name))
    levels = {level: conv(x, f"fpn_{names[level]}", 3) for level, x in inner.items()}
    if 6 in used and not fpn.extra_conv_levels:
        name = f"{unscoped(levels[5].blob)}_subsampled_2x"
        levels[6] = Features(net.MaxPool(levels[5].blob, name, kernel=1, stride=2), fpn.dim)
    elif 6 in used:
        levels[6] = model.conv(stages[5], "fpn_6", fpn.dim, 3, stride=2)
    if 7 in used:
        rectified = Features(net.Relu(levels[6].blob, "fpn_6_relu"), fpn.dim)
        levels[7] = model.conv(rectified, "fpn_7", fpn.dim, 3, stride=2)
    return levels
