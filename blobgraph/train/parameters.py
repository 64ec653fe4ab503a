"""What a model knows of a parameter, and how one gets its first value."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from blobgraph.errors import Error
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, GradientSlice, resolve


class ParameterTags:
    WEIGHT = "WEIGHT"
    BIAS = "BIAS"
    COMPUTED_PARAM = "COMPUTED_PARAM"
    """Kept with the model, but not trained, like a running mean."""


@dataclass
class ParameterInfo:
    blob: BlobReference
    shape: tuple[int, ...] | None = None
    grad: BlobReference | GradientSlice | None = None
    tags: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return str(self.blob)


class Initializer:
    """A fill operator and its arguments, such as `Initializer("GaussianFill", std=0.01)`."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def update(self, operator_name: str, kwargs: dict[str, Any]) -> None:
        if self.operator_name is not None:
            raise Error(f"This initializer already uses {self.operator_name}.")
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def create_param(self, param_name: BlobName, init_net: Net, shape: Any) -> ParameterInfo:
        fill = getattr(init_net, self.operator_name or "ConstantFill")
        return ParameterInfo(fill([], param_name, **{"shape": shape, **self.operator_kwargs}))


class ExternalInitializer(Initializer):
    """For a parameter that some other net fills, or that is loaded."""

    def create_param(self, param_name: BlobName, init_net: Net, shape: Any) -> ParameterInfo:
        return ParameterInfo(BlobReference(resolve(param_name), init_net))


FillSpec: TypeAlias = tuple[str, dict[str, Any]] | None
"""A fill operator's name and arguments, such as `("GaussianFill", {"std": 0.01})`."""
