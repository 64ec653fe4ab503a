"""The backbones. Each class holds the BACKBONE.KWARGS of its type."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from blobgraph.errors import require
from blobgraph.models import BlockNames, Features, Stage, mobilenet_v2_features, resnet_features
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
    stages: ClassVar[tuple[Stage, ...]] = (
        Stage(stride=1),
        Stage(stride=2, pad=0),
        Stage(stride=2, pad=0),
        Stage(stride=1, pad=1, first_dilation=1, dilation=2),
        Stage(stride=1, pad=2, first_dilation=2, dilation=2),
        Stage(stride=1, pad=2, first_dilation=2, dilation=4),
        Stage(stride=1, pad=4, first_dilation=4, dilation=4),
    )

    def __post_init__(self) -> None:
        _check_width(self.width_mult)
        _check_levels(self.used_layers, 7)

    def add(self, layers: SiameseLayers, images: Features) -> list[Features]:
        x = layers.normalized_conv(images, "layer0", 0, int(32 * self.width_mult), 3, stride=2)
        x, stages = layers.relu6(x), self.stages[: self.used_layers[-1]]
        levels = mobilenet_v2_features(layers, x, stages, self.width_mult, _pysot_names)
        return [levels[index] for index in self.used_layers]


def _pysot_names(stage: int, index: int) -> BlockNames:
    pairs = ((f"conv.{at}", f"conv.{at + 1}") for at in (0, 3, 6))
    return BlockNames(f"layer{stage + 1}.{index}", *pairs)


class _Block(NamedTuple):
    """An inverted residual block of MobileNetV3."""

    kernel: int
    stride: int
    hidden: int
    squeezed: int
    """The width of its squeeze and excitation, or 0 if it has none."""
    channels: int


@dataclass(frozen=True)
class MobileNetV3(Backbone):
    """MobileNetV3-Small as NanoTrack V3 cuts it: nine blocks, of which the last keeps stride 16."""

    used_layers: tuple[int, ...] = (4,)

    layer_names = ("features",)
    blocks: ClassVar[tuple[_Block, ...]] = (
        _Block(3, 2, 16, 8, 16),
        _Block(3, 2, 72, 0, 24),
        _Block(3, 1, 88, 0, 24),
        _Block(5, 2, 96, 24, 40),
        _Block(5, 1, 240, 64, 40),
        _Block(5, 1, 240, 64, 40),
        _Block(5, 1, 120, 32, 48),
        _Block(5, 1, 144, 40, 48),
        _Block(5, 1, 288, 72, 96),
    )

    def __post_init__(self) -> None:
        require(self.used_layers == (4,), "This backbone has one level: used_layers must be [4].")

    def add(self, layers: SiameseLayers, images: Features) -> list[Features]:
        x = layers.hard_swish(
            layers.normalized_conv(images, "features.0", 0, 16, 3, stride=2, pad=1)
        )
        for number, block in enumerate(self.blocks, 1):
            x = self._block(layers.within(f"features.{number}"), x, block)
        return [x]

    @staticmethod
    def _block(layers: SiameseLayers, x: Features, block: _Block) -> Features:
        activate = layers.hard_swish if block.kernel == 5 else layers.relu

        def depthwise(y: Features, at: int) -> Features:
            window = {"stride": block.stride, "pad": block.kernel // 2, "group": block.hidden}
            return layers.normalized_conv(y, "conv", at, block.hidden, block.kernel, **window)

        def excite(y: Features, at: int) -> Features:
            inner, names = layers.within(f"conv.{at}"), ("fc.0", "fc.2")
            return inner.squeeze_and_excite(y, names, block.squeezed, "HardSigmoid")

        if block.hidden == x.channels:
            y, at = excite(activate(depthwise(x, 0)), 3), 4
        else:
            y = depthwise(activate(layers.normalized_conv(x, "conv", 0, block.hidden, 1)), 3)
            y, at = activate(excite(y, 5) if block.squeezed else y), 7
        y = layers.normalized_conv(y, "conv", at, block.channels, 1)
        return layers.add(y, x, "sum") if block.stride == 1 and x.channels == y.channels else y


BACKBONES: dict[str, type[Backbone]] = {
    "resnet18": ResNet18,
    "resnet34": ResNet34,
    "resnet50": ResNet50,
    "alexnet": AlexNet,
    "alexnetlegacy": LegacyAlexNet,
    "mobilenetv2": MobileNetV2,
    "mobilenetv3_small_v3": MobileNetV3,
}
