"""ResNet-18 to ResNet-152 and ResNeXt: the classifiers, and the backbones of other models."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from blobgraph.core import BlobReference
from blobgraph.errors import require
from blobgraph.model_helper import ModelHelper
from blobgraph.models.layers import Features, Layers, Stage

RESNET_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}

CLASSIFIER_STAGES = Stage(stride=1), Stage(), Stage(), Stage()


class Bottleneck(NamedTuple):
    """The variant of the blocks from ResNet-50 on. More than one group makes a ResNeXt."""

    groups: int = 1
    width_per_group: int = 64
    """In the first stage. It doubles with each."""
    stride_1x1: bool = False
    """Whether the stride is on the first 1x1 convolution, instead of the 3x3 one."""


_PLAIN_BOTTLENECK = Bottleneck()


def _block(
    layers: Layers, x: Features, name: str, scale: int, bottleneck: Bottleneck | None, stage: Stage
) -> Features:
    """A residual block, `scale` times as wide as those of the first stage."""

    def unit(x: Features, number: int, channels: int, kernel: int, **window: int) -> Features:
        y = layers.conv(x, f"{name}.conv{number}", channels, kernel, False, **window)
        return layers.batch_norm(y, f"{name}.bn{number}")

    if bottleneck:
        width = bottleneck.groups * bottleneck.width_per_group * scale
        first, second = {}, stage.window
        if bottleneck.stride_1x1:
            first["stride"], second["stride"] = stage.stride, 1
        if bottleneck.groups > 1:
            second["group"] = bottleneck.groups
        y = layers.relu(unit(x, 1, width, 1, **first))
        y = layers.relu(unit(y, 2, width, 3, **second))
        y = unit(y, 3, 256 * scale, 1)
    else:
        y = layers.relu(unit(x, 1, 64 * scale, 3, **stage.window))
        y = unit(y, 2, 64 * scale, 3, pad=stage.dilation, dilation=stage.dilation)
    if x.channels != y.channels or stage.stride != 1:
        kernel = stage.shortcut_kernel
        window = stage.window if kernel == 3 else {"stride": stage.stride}
        x = layers.conv(x, f"{name}.downsample.0", y.channels, kernel, False, **window)
        x = layers.batch_norm(x, f"{name}.downsample.1")
    return layers.relu(layers.add(y, x, name))


def resnet_stage(
    layers: Layers, x: Features, depth: int, number: int, stage: Stage, bottleneck: Bottleneck
) -> Features:
    """The blocks of one stage, whose `number` is from 1 to 4."""
    variant, scale = bottleneck if depth >= 50 else None, 2 ** (number - 1)
    for index in range(RESNET_BLOCKS[depth][number - 1]):
        x = _block(layers, x, f"layer{number}.{index}", scale, variant, stage.from_block(index))
    return x


def resnet_features(
    layers: Layers,
    images: Features,
    depth: int = 50,
    stages: Sequence[Stage] = CLASSIFIER_STAGES,
    stem_pad: int = 3,
    bottleneck: Bottleneck = _PLAIN_BOTTLENECK,
    after_stage: Callable[[int, Features], None] | None = None,
) -> list[Features]:
    """The outputs of the stem, before its pooling, and of each stage.

    `after_stage` is called with each stage's number, from 1, and its output. It may add operators.
    """
    require(
        depth in RESNET_BLOCKS, f"There is no ResNet-{depth}; the depths are {list(RESNET_BLOCKS)}."
    )
    stem = layers.conv(images, "conv1", 64, 7, stride=2, pad=stem_pad)
    outputs = [layers.relu(layers.batch_norm(stem, "bn1"))]
    x = layers.max_pool(outputs[0], "maxpool", 3, stride=2, pad=1)
    for number, stage in enumerate(stages[: len(CLASSIFIER_STAGES)], 1):
        x = resnet_stage(layers, x, depth, number, stage, bottleneck)
        if after_stage:
            after_stage(number, x)
        outputs.append(x)
    return outputs


def resnet(
    model: ModelHelper,
    data: str | BlobReference,
    depth: int = 50,
    classes: int = 1000,
    is_test: bool = False,
) -> BlobReference:
    """Add a ResNet on NCHW images to the model, and return its logits."""
    layers = Layers(model, is_test)
    return layers.classifier(resnet_features(layers, layers.images(data), depth)[-1], "fc", classes)
