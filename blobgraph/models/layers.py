"""The pieces that the backbones are made of."""

import copy
from typing import Any, NamedTuple, TypeVar

from blobgraph.core import BlobReference, ScopedBlobReference
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.initializers import ExternalInitializer, Initializer
from blobgraph.modeling.parameter_info import ParameterTags

_Self = TypeVar("_Self", bound="Layers")


class Features(NamedTuple):
    """A blob, how many channels it has, and the side of its square maps if that is known."""

    blob: BlobReference
    channels: int
    side: int | None = None


class Stage(NamedTuple):
    """The 3x3 convolution of a stage's first block, and the dilation of the blocks after it."""

    stride: int = 2
    pad: int = 1
    first_dilation: int = 1
    dilation: int = 1
    shortcut_kernel: int = 1
    """Of a ResNet's first block."""

    @property
    def window(self) -> dict[str, int]:
        """The arguments of the first block's 3x3 convolution."""
        return {"stride": self.stride, "pad": self.pad, "dilation": self.first_dilation}

    def from_block(self, index: int) -> "Stage":
        """The part of the stage that begins with this block. Only block 0 changes the size."""
        return Stage(1, self.dilation, self.dilation, self.dilation) if index else self


def _side_after(
    side: int | None, kernel: int, stride: int = 1, pad: int = 0, dilation: int = 1, group: int = 1
) -> int | None:
    return side and max(0, (side + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1)


class Layers:
    """Adds layers to a model, with parameters such as `conv1.weight` and `bn1.running_mean`.

    `suffix` follows the names of the activations alone, so that a backbone can be added twice
    with the same parameters.
    """

    def __init__(self, model: ModelHelper, is_test: bool, suffix: str = "") -> None:
        self.model, self.is_test, self.prefix, self.suffix = model, is_test, "", suffix

    def within(self: _Self, name: str) -> _Self:
        """The same, with `name` and a dot before the names of parameters and activations."""
        inner = copy.copy(self)
        inner.prefix = f"{self.prefix}{name}."
        return inner

    def output(self, name: str) -> str:
        """The full name of an activation."""
        return self.prefix + name + self.suffix

    @staticmethod
    def images(data: str | BlobReference, channels: int = 3, side: int | None = None) -> Features:
        blob = ScopedBlobReference(data) if isinstance(data, str) else data
        return Features(blob, channels, side)

    def parameter(
        self, name: str, shape: tuple[int, ...], tag: str, fill: str, **arguments: Any
    ) -> BlobReference:
        own = Initializer(fill, **arguments) if self.model.init_params else ExternalInitializer()
        return self.model.create_param(self.prefix + name, shape, own, tag)

    def filters(self, name: str, shape: tuple[int, ...], bias: bool) -> list[BlobReference]:
        """A convolution's parameters. Override this for other initial values."""
        blobs = [self.parameter(f"{name}.weight", shape, ParameterTags.WEIGHT, "MSRAFill")]
        if bias:
            blobs += [self.parameter(f"{name}.bias", shape[:1], ParameterTags.BIAS, "ConstantFill")]
        return blobs

    def uses_running_statistics(self, name: str) -> bool:
        """Override this to freeze some of the normalizations in training."""
        return self.is_test

    def conv(
        self, x: Features, name: str, channels: int, kernel: int, bias: bool = False, **window: Any
    ) -> Features:
        """`window` may hold `stride`, `pad`, `dilation` and `group`."""
        shape = channels, x.channels // window.get("group", 1), kernel, kernel
        inputs = [x.blob, *self.filters(name, shape, bias)]
        y = self.model.net.Conv(inputs, self.output(name), kernel=kernel, **window)
        return Features(y, channels, _side_after(x.side, kernel, **window))

    def max_pool(self, x: Features, name: str, kernel: int, **window: Any) -> Features:
        y = self.model.net.MaxPool(x.blob, self.output(name), kernel=kernel, **window)
        return Features(y, x.channels, _side_after(x.side, kernel, **window))

    def batch_norm(self, x: Features, name: str) -> Features:
        parameters = [
            self.parameter(f"{name}.{part}", (x.channels,), tag, "ConstantFill", value=value)
            for part, tag, value in (
                ("weight", ParameterTags.WEIGHT, 1.0),
                ("bias", ParameterTags.BIAS, 0.0),
                ("running_mean", ParameterTags.COMPUTED_PARAM, 0.0),
                ("running_var", ParameterTags.COMPUTED_PARAM, 1.0),
            )
        ]
        y = ScopedBlobReference(self.output(name), self.model.net)
        is_test = self.uses_running_statistics(name)
        statistics = [] if is_test else [*parameters[2:], y + "_mean", y + "_inverse_std"]
        self.model.net.SpatialBN([x.blob, *parameters], [y, *statistics], is_test=is_test)
        return x._replace(blob=y)

    def relu(self, x: Features) -> Features:
        return x._replace(blob=self.model.net.Relu(x.blob, x.blob))

    def relu6(self, x: Features) -> Features:
        return x._replace(blob=self.model.net.Clip(x.blob, x.blob, min=0.0, max=6.0))

    def add(self, x: Features, shortcut: Features, name: str) -> Features:
        return x._replace(blob=self.model.net.Sum([x.blob, shortcut.blob], self.output(name)))

    def classifier(self, x: Features, name: str, classes: int) -> BlobReference:
        """The logits, from the average of each channel."""
        pooled = self.model.net.AveragePool(x.blob, self.output("pooled"), global_pooling=True)
        w = self.parameter(
            f"{name}.weight", (classes, x.channels), ParameterTags.WEIGHT, "XavierFill"
        )
        b = self.parameter(f"{name}.bias", (classes,), ParameterTags.BIAS, "ConstantFill")
        logits: BlobReference = self.model.net.FC([pooled, w, b], self.output("logits"))
        return logits
