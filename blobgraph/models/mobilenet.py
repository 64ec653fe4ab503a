"""MobileNetV2."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from blobgraph.core import BlobReference
from blobgraph.model_helper import ModelHelper
from blobgraph.models.layers import Features, Layers, Stage

# Each stage's expansion, channels and blocks.
_SIZES = (1, 16, 1), (6, 24, 2), (6, 32, 3), (6, 64, 4), (6, 96, 3), (6, 160, 3), (6, 320, 1)
_CLASSIFIER_STAGES = tuple(Stage(stride) for stride in (1, 2, 2, 2, 1, 2, 1))


class BlockNames(NamedTuple):
    """The name of an inverted residual block, and within it of each convolution and BatchNorm."""

    block: str
    expand: tuple[str, str] | None
    """None leaves this convolution out."""
    depthwise: tuple[str, str]
    project: tuple[str, str]


def _timm_names(stage: int, index: int) -> BlockNames:
    block = f"blocks.{stage}.{index}"
    if stage == 0:
        return BlockNames(block, None, ("conv_dw", "bn1"), ("conv_pw", "bn2"))
    return BlockNames(block, ("conv_pw", "bn1"), ("conv_dw", "bn2"), ("conv_pwl", "bn3"))


def _inverted_residual(
    layers: Layers, x: Features, names: BlockNames, expansion: int, channels: int, stage: Stage
) -> Features:
    def unit(
        x: Features, pair: tuple[str, str], width: int, kernel: int, **window: int
    ) -> Features:
        conv, norm = (f"{names.block}.{name}" for name in pair)
        return layers.batch_norm(layers.conv(x, conv, width, kernel, False, **window), norm)

    y = layers.relu6(unit(x, names.expand, expansion * x.channels, 1)) if names.expand else x
    y = layers.relu6(unit(y, names.depthwise, y.channels, 3, group=y.channels, **stage.window))
    y = unit(y, names.project, channels, 1)
    return layers.add(y, x, names.block) if stage.stride == 1 and x.channels == channels else y


def mobilenet_v2_features(
    layers: Layers,
    stem: Features,
    stages: Sequence[Stage] = _CLASSIFIER_STAGES,
    width_mult: float = 1.0,
    names: Callable[[int, int], BlockNames] = _timm_names,
) -> list[Features]:
    """The output of the stem, which the caller has added, and that of each stage.

    `names` is called with the numbers of a stage and of a block in it, both from 0.
    """
    outputs = [x := stem]
    for number, (stage, (expansion, channels, blocks)) in enumerate(zip(stages, _SIZES)):
        width = int(channels * width_mult)
        for index in range(blocks):
            block = names(number, index)
            x = _inverted_residual(layers, x, block, expansion, width, stage.from_block(index))
        outputs.append(x)
    return outputs


def mobilenet_v2(
    model: ModelHelper, data: str | BlobReference, classes: int = 1000, is_test: bool = False
) -> BlobReference:
    """Add a MobileNetV2 on NCHW images to the model, and return its logits."""
    layers = Layers(model, is_test)
    x = layers.conv(layers.images(data), "conv_stem", 32, 3, stride=2, pad=1)
    x = mobilenet_v2_features(layers, layers.relu6(layers.batch_norm(x, "bn1")))[-1]
    x = layers.relu6(layers.batch_norm(layers.conv(x, "conv_head", 1280, 1), "bn2"))
    return layers.classifier(x, "classifier", classes)
