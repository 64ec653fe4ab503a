"""Layers with pysot's initial values, of which training may freeze some."""

import math
from collections.abc import Callable
from typing import Any

from blobgraph.core import BlobReference
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.parameter_info import ParameterTags
from blobgraph.models import Features, Layers

_GATES = {"Sigmoid": {}, "HardSigmoid": {"alpha": 1 / 6, "beta": 0.5}}


class SiameseLayers(Layers):
    """`learns` says, given its full name, whether a layer is being trained.

    With `is_test`, even the batch norms that learn use their running statistics.
    """

    def __init__(
        self, model: ModelHelper, suffix: str, learns: Callable[[str], bool], is_test: bool = False
    ) -> None:
        super().__init__(model, is_test=is_test, suffix=suffix)
        self.learns, self.has_normal_filters = learns, False

    def uses_running_statistics(self, name: str) -> bool:
        return self.is_test or not self.learns(self.prefix + name)

    def parameter(
        self, name: str, shape: tuple[int, ...], tag: str, fill: str, **arguments: Any
    ) -> BlobReference:
        tag = tag if self.learns(self.prefix + name) else ParameterTags.COMPUTED_PARAM
        return super().parameter(name, shape, tag, fill, **arguments)

    def filters(self, name: str, shape: tuple[int, ...], bias: bool) -> list[BlobReference]:
        if self.has_normal_filters:
            return super().filters(name, shape, bias)
        return self.uniform_filters(name, shape, shape[0] if bias else 0)

    def uniform_filters(
        self, name: str, shape: tuple[int, ...], biases: int
    ) -> list[BlobReference]:
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        parts = [("weight", shape, ParameterTags.WEIGHT), ("bias", (biases,), ParameterTags.BIAS)]
        return [
            self.parameter(f"{name}.{part}", sizes, tag, "UniformFill", min=-bound, max=bound)
            for part, sizes, tag in parts[: 2 if biases else 1]
        ]

    def normalized_conv(
        self, x: Features, name: str, at: int, channels: int, kernel: int, **window: int
    ) -> Features:
        """A convolution without bias and its BatchNorm: items `at` and `at + 1` of a sequence."""
        y = self.conv(x, f"{name}.{at}", channels, kernel, False, **window)
        return self.batch_norm(y, f"{name}.{at + 1}")

    def hard_swish(self, x: Features) -> Features:
        net = self.model.net
        gate = net.HardSigmoid(x.blob, x.blob + "_gate", **_GATES["HardSigmoid"])
        return x._replace(blob=net.Mul([x.blob, gate], x.blob + "_swish"))

    def squeeze_and_excite(
        self,
        x: Features,
        names: tuple[str, str],
        hidden: int,
        gate: str,
        kernel: tuple[int, ...] = (),
    ) -> Features:
        """Scale each channel by what two layers and a gate make of all channels' means.

        `kernel` ends the shapes of their weights, which some models store as 1x1 convolutions.
        """
        net = self.model.net

        def connected(blob: BlobReference, name: str, inputs: int, outputs: int) -> Any:
            parameters = self.uniform_filters(name, (outputs, inputs, *kernel), outputs)
            return net.FC([blob, *parameters], self.output(name))

        y = net.AveragePool(x.blob, self.output("means"), global_pooling=True)
        y = connected(y, names[0], x.channels, hidden)
        y = connected(net.Relu(y, y), names[1], hidden, x.channels)
        scales = getattr(net, gate)(y, self.output("scales"), **_GATES[gate])
        scaled = net.Mul([x.blob, scales], self.output("scaled"), broadcast=1, axis=0)
        return x._replace(blob=scaled)
