"""ResNet-18 to ResNet-152, with the stride on each block's 3x3 convolution."""

from collections.abc import Sequence
from typing import NamedTuple

from blobgraph.core import BlobReference
from blobgraph.errors import require
from blobgraph.model_helper import ModelHelper
from blobgraph.models.layers import Features, Layers

RESNET_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class Stage(NamedTuple):
    """How a stage's first block moves over its input, and the dilation of those after it."""

    stride: int = 2
    pad: int = 1
    first_dilation: int = 1
    dilation: int = 1
    shortcut_kernel: int = 1


CLASSIFIER_STAGES = Stage(stride=1), Stage(), Stage(), Stage()


def _block(
    layers: Layers, x: Features, name: str, width: int, is_bottleneck: bool, stage: Stage
) -> Features:
    def unit(x: Features, number: int, channels: int, kernel: int, **window: int) -> Features:
        y = layers.conv(x, f"{name}.conv{number}", channels, kernel, False, **window)
        return layers.batch_norm(y, f"{name}.bn{number}")

    window = {"stride": stage.stride, "pad": stage.pad, "dilation": stage.first_dilation}
    if is_bottleneck:
        y = layers.relu(unit(x, 1, width, 1))
        y = unit(layers.relu(unit(y, 2, width, 3, **window)), 3, 4 * width, 1)
    else:
        y = layers.relu(unit(x, 1, width, 3, **window))
        y = unit(y, 2, width, 3, pad=stage.dilation, dilation=stage.dilation)
    if x.channels != y.channels or stage.stride != 1:
        kernel = stage.shortcut_kernel
        window = window if kernel == 3 else {"stride": stage.stride}
        x = layers.conv(x, f"{name}.downsample.0", y.channels, kernel, False, **window)
        x = layers.batch_norm(x, f"{name}.downsample.1")
    return layers.relu(layers.add(y, x, name))


def resnet_features(
    layers: Layers,
    images: Features,
    depth: int = 50,
    stages: Sequence[Stage] = CLASSIFIER_STAGES,
    stem_pad: int = 3,
) -> list[Features]:
    """The outputs of the stem, before its pooling, and of each stage."""
    require(
        depth in RESNET_BLOCKS, f"There is no ResNet-{depth}; the depths are {list(RESNET_BLOCKS)}."
    )
    stem = layers.conv(images, "conv1", 64, 7, stride=2, pad=stem_pad)
    outputs = [layers.relu(layers.batch_norm(stem, "bn1"))]
    x = layers.max_pool(outputs[0], "maxpool", 3, stride=2, pad=1)
    for number, (first, count) in enumerate(zip(stages, RESNET_BLOCKS[depth]), 1):
        later = Stage(1, first.dilation, first.dilation, first.dilation)
        for index in range(count):
            name, width = f"layer{number}.{index}", 32 << number
            x = _block(layers, x, name, width, depth >= 50, later if index else first)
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
