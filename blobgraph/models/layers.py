"""The pieces that the backbones are made of."""

from typing import Any, NamedTuple

from blobgraph.core import BlobReference, ScopedBlobReference
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.initializers import ExternalInitializer, Initializer
from blobgraph.modeling.parameter_info import ParameterTags


class Features(NamedTuple):
    """A blob, and how many channels it has."""

    blob: BlobReference
    channels: int


class Layers:
    """Adds layers to a model, with parameters such as `conv1.weight` and `bn1.running_mean`.

    `suffix` follows the names of the activations alone, so that a backbone can be added twice
    with the same parameters.
    """

    def __init__(self, model: ModelHelper, is_test: bool, suffix: str = "") -> None:
        self.model, self.is_test, self.suffix = model, is_test, suffix

    @staticmethod
    def images(data: str | BlobReference, channels: int = 3) -> Features:
        return Features(ScopedBlobReference(data) if isinstance(data, str) else data, channels)

    def parameter(
        self, name: str, shape: tuple[int, ...], tag: str, fill: str, **arguments: Any
    ) -> BlobReference:
        own = Initializer(fill, **arguments) if self.model.init_params else ExternalInitializer()
        return self.model.create_param(name, shape, own, tag)

    def conv(
        self, x: Features, name: str, channels: int, kernel: int, bias: bool = False, **window: int
    ) -> Features:
        """`window` may hold `stride`, `pad`, `dilation` and `group`."""
        shape = channels, x.channels // window.get("group", 1), kernel, kernel
        inputs = [x.blob, self.parameter(f"{name}.weight", shape, ParameterTags.WEIGHT, "MSRAFill")]
        if bias:
            inputs += [
                self.parameter(f"{name}.bias", (channels,), ParameterTags.BIAS, "ConstantFill")
            ]
        return Features(
            self.model.net.Conv(inputs, name + self.suffix, kernel=kernel, **window), channels
        )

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
        y = ScopedBlobReference(name + self.suffix, self.model.net)
        statistics = [] if self.is_test else [*parameters[2:], y + "_mean", y + "_inverse_std"]
        self.model.net.SpatialBN([x.blob, *parameters], [y, *statistics], is_test=self.is_test)
        return x._replace(blob=y)

    def relu(self, x: Features) -> Features:
        return x._replace(blob=self.model.net.Relu(x.blob, x.blob))

    def relu6(self, x: Features) -> Features:
        return x._replace(blob=self.model.net.Clip(x.blob, x.blob, min=0.0, max=6.0))

    def add(self, x: Features, shortcut: Features, name: str) -> Features:
        return x._replace(blob=self.model.net.Sum([x.blob, shortcut.blob], name + self.suffix))

    def classifier(self, x: Features, name: str, classes: int) -> BlobReference:
        """The logits, from the average of each channel."""
        pooled = self.model.net.AveragePool(x.blob, f"pooled{self.suffix}", global_pooling=True)
        w = self.parameter(
            f"{name}.weight", (classes, x.channels), ParameterTags.WEIGHT, "XavierFill"
        )
        b = self.parameter(f"{name}.bias", (classes,), ParameterTags.BIAS, "ConstantFill")
        logits: BlobReference = self.model.net.FC([pooled, w, b], f"logits{self.suffix}")
        return logits
