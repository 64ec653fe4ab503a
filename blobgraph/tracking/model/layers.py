"""Layers with pysot's initial values, of which training may freeze some."""

import math
from collections.abc import Callable
from typing import Any

from blobgraph.core import BlobReference
from blobgraph.model_helper import ModelHelper
from blobgraph.modeling.parameter_info import ParameterTags
from blobgraph.models import Features, Layers


class SiameseLayers(Layers):
    """`learns` says, given its full name, whether a layer is being trained."""

    def __init__(self, model: ModelHelper, suffix: str, learns: Callable[[str], bool]) -> None:
        super().__init__(model, is_test=False, suffix=suffix)
        self.learns, self.has_normal_filters = learns, False

    def uses_running_statistics(self, name: str) -> bool:
        return not self.learns(self.prefix + name)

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
