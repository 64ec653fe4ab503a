"""The backbones, all of stride 8. Each class holds the BACKBONE.KWARGS of its type."""

from dataclasses import dataclass
from typing import ClassVar

from blobgraph.errors import require
from blobgraph.models import Features, Stage, resnet_features
from blobgraph.tracking.model.layers import SiameseLayers


class Backbone:
    layer_names: ClassVar[tuple[str, ...]]
    """What BACKBONE.TRAIN_LAYERS may list."""

    def add(self, layers: SiameseLayers, images: Features) -> list[Features]:
        """The features of each level that is used."""
        raise NotImplementedError


def _check_levels(used_layers: tuple[int, ...], last: int) -> None:
    is_rising = list(used_layers) == sorted(set(used_layers))
    require(
        used_layers and is_rising and used_layers[0] >= 0 and used_layers[-1] <= last,
        f"used_layers must be rising numbers from 0 to {last}, not {list(used_layers)}.",
    )


def _check_width(width_mult: float) -> None:
    require(1 / 16 <= width_mult <= 16, f"width_mult must be from 1/16 to 16, not {width_mult}.")


@dataclass(frozen=True)
class ResNet50(Backbone):
    used_layers: tuple[int, ...] = (2, 3, 4)

    depth: ClassVar[int] = 50
    layer_names = "conv1", "bn1", "layer1", "layer2", "layer3", "layer4"
    stages: ClassVar[tuple[Stage, ...]] = (
        Stage(stride=1),
        Stage(stride=2, pad=0, shortcut_kernel=3),
        Stage(stride=1, pad=1, first_dilation=1, dilation=2, shortcut_kernel=3),
        Stage(stride=1, pad=2, first_dilation=2, dilation=4, shortcut_kernel=3),
    )

    def __post_init__(self) -> None:
        _check_levels(self.used_layers, 4)

    def add(self, layers: SiameseLayers, images: Features) -> list[Features]:
        layers.has_normal_filters = True
        stages = self.stages[: self.used_layers[-1]]
        levels = resnet_features(layers, images, self.depth, stages, stem_pad=0)
        return [levels[index] for index in self.used_layers]


class ResNet34(ResNet50):
    depth = 34


class ResNet18(ResNet50):
    depth = 18


@dataclass(frozen=True)
class AlexNet(Backbone):
    width_mult: float = 1.0

    layer_names = tuple(f"layer{number}" for number in range(1, 6))
    first_items: ClassVar[tuple[tuple[str, int], ...]] = tuple((name, 0) for name in layer_names)
    """For each stage, the sequence that holds it and its convolution's place there."""

    def __post_init__(self) -> None:
        _check_width(self.width_mult)

    def add(self, layers: SiameseLayers, images: Features) -> list[Features]:
        x, stages = images, ((96, 11, 2), (256, 5, 1), (384, 3, 1), (384, 3, 1), (256, 3, 1))
        for stage, (channels, kernel, stride) in enumerate(stages):
            (name, at), width = self.first_items[stage], int(channels * self.width_mult)
            x = layers.conv(x, f"{name}.{at}", width, kernel, bias=True, stride=stride)
            x = layers.batch_norm(x, f"{name}.{at + 1}")
            if stage < 2:
                x = layers.max_pool(x, f"{name}.{at + 2}", 3, stride=2)
            if stage < 4:
                x = layers.relu(x)
        return [x]


class LegacyAlexNet(AlexNet):
    layer_names = ("features",)
    first_items = tuple(("features", at) for at in (0, 4, 8, 11, 14))


@dataclass(frozen=True)
class MobileNetV2(Backbone):
    width_mult: float = 1.0
    used_layers: tuple[int, ...] = (3, 5, 7)

    layer_names = tuple(f"layer{number}" for number in range(8))
    # Expansion, channels, blocks, first stride, first dilation and later dilation.
    stages: ClassVar[tuple[tuple[int, ...], ...]] = (
        (1, 16, 1, 1, 1, 1),
        (6, 24, 2, 2, 1, 1),
        (6, 32, 3, 2, 1, 1),
        (6, 64, 4, 1, 1, 2),
        (6, 96, 3, 1, 2, 2),
        (6, 160, 3, 1, 2, 4),
        (6, 320, 1, 1, 4, 4),
    )

    def __post_init__(self) -> None:
        _check_width(self.width_mult)
        _check_levels(self.used_layers, 7)

    def add(self, layers: SiameseLayers, images: Features) -> list[Features]:
        x = layers.normalized_conv(images, "layer0", 0, int(32 * self.width_mult), 3, stride=2)
        levels = [x := layers.relu6(x)]
        for number, stage in enumerate(self.stages[: self.used_layers[-1]], 1):
            expansion, channels, blocks, stride, first_dilation, dilation = stage
            width = int(channels * self.width_mult)
            for index in range(blocks):
                window = (1, dilation) if index else (stride, first_dilation)
                x = _inverted_residual(
                    layers, x, f"layer{number}.{index}", expansion, width, *window
                )
            levels.append(x)
        return [levels[index] for index in self.used_layers]


def _inverted_residual(
    layers: SiameseLayers,
    x: Features,
    name: str,
    expansion: int,
    channels: int,
    stride: int,
    dilation: int,
) -> Features:
    wide, sequence = expansion * x.channels, f"{name}.conv"
    window = {"stride": stride, "pad": dilation if stride == 1 else 0, "dilation": dilation}
    y = layers.relu6(layers.normalized_conv(x, sequence, 0, wide, 1))
    y = layers.relu6(layers.normalized_conv(y, sequence, 3, wide, 3, group=wide, **window))
    y = layers.normalized_conv(y, sequence, 6, channels, 1)
    return layers.add(y, x, name) if stride == 1 and x.channels == channels else y


BACKBONES: dict[str, type[Backbone]] = {
    "resnet18": ResNet18,
    "resnet34": ResNet34,
    "resnet50": ResNet50,
    "alexnet": AlexNet,
    "alexnetlegacy": LegacyAlexNet,
    "mobilenetv2": MobileNetV2,
}
