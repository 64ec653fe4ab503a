"""What a model knows of a parameter, and how one gets its first value."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

from blobgraph.errors import Error
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, GradientSlice, resolve
from blobgraph.proto.dtypes import DataType

FillSpec: TypeAlias = tuple[str, dict[str, Any]] | None
"""A fill operator's name and arguments, such as `("GaussianFill", {"std": 0.01})`."""


class ParameterTags:
    WEIGHT = "WEIGHT"
    BIAS = "BIAS"
    COMPUTED_PARAM = "COMPUTED_PARAM"
    """Kept with the model, but not trained, like a running mean."""


class ParameterInfo:
    """A parameter's blob, shape and gradient.

    `blob_copy` maps a `DataType` to a copy of the parameter in that precision. `optimizer`, if
    set, updates this parameter in place of the model's optimizer.
    """

    def __init__(
        self,
        param: BlobReference,
        *,
        param_id: int | None = None,
        key: Any = None,
        shape: Iterable[int] | None = None,
        grad: BlobReference | GradientSlice | None = None,
        blob_copy: dict[int, BlobReference] | None = None,
    ) -> None:
        self.blob, self.param_id, self.key = param, param_id, key
        self.shape = None if shape is None else tuple(shape)
        self.grad, self.blob_copy = grad, blob_copy
        self.optimizer: Any = None
        self.tags: set[str] = set()
        self.weight_decay = 0.0
        """What has been added to its gradient so far, as a multiple of the parameter."""

    @property
    def name(self) -> str:
        return str(self.blob)

    @property
    def parameter(self) -> BlobReference:
        return self.blob

    @property
    def size(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ParameterInfo({self.name!r}, shape={self.shape}, grad={self.grad!r})"


class Initializer:
    """A fill operator and its arguments, such as `Initializer("GaussianFill", std=0.01)`."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def update(self, operator_name: str, kwargs: dict[str, Any]) -> None:
        if self.operator_name is not None:
            raise Error(f"This initializer already uses {self.operator_name}.")
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def create_param(self, param_name: BlobName, init_net: Net, shape: Any) -> ParameterInfo:
        return ParameterInfo(self._fill(param_name, init_net, shape), shape=shape)

    def _fill(self, name: BlobName, init_net: Net, shape: Any) -> BlobReference:
        fill = getattr(init_net, self.operator_name or "ConstantFill")
        blob: BlobReference = fill([], name, **{"shape": shape, **self.operator_kwargs})
        return blob


class ExternalInitializer(Initializer):
    """For a parameter that some other net fills, or that is loaded."""

    def create_param(self, param_name: BlobName, init_net: Net, shape: Any) -> ParameterInfo:
        return ParameterInfo(BlobReference(resolve(param_name), init_net), shape=shape)


class PseudoFP16Initializer(Initializer):
    """A float16 parameter, made from a float32 copy `<name>_fp32` that optimizers can update."""

    def create_param(self, param_name: BlobName, init_net: Net, shape: Any) -> ParameterInfo:
        blob = BlobReference(resolve(param_name))
        single = self._fill(blob + "_fp32", init_net, shape)
        half = init_net.FloatToHalf(single, blob)
        return ParameterInfo(half, shape=shape, blob_copy={DataType.FLOAT: single})


class ReversePseudoFP16Initializer(Initializer):
    """A float32 parameter with a float16 copy, `<name>_fp16`."""

    def create_param(self, param_name: BlobName, init_net: Net, shape: Any) -> ParameterInfo:
        single = self._fill(param_name, init_net, shape)
        half = init_net.FloatToHalf(single, single + "_fp16")
        return ParameterInfo(single, shape=shape, blob_copy={DataType.FLOAT16: half})


InitializerClass: TypeAlias = type[Initializer] | None


def update_initializer(
    initializer_class: InitializerClass,
    operator_name_and_kwargs: FillSpec,
    default_operator_name_and_kwargs: FillSpec,
) -> Initializer:
    """An initializer of the given class, for the given fill or else for the default one."""
    fill = operator_name_and_kwargs or default_operator_name_and_kwargs
    match fill:
        case (str(operator_name), dict(arguments)):
            return (initializer_class or Initializer)(operator_name, **arguments)
    raise Error(
        f'A fill is an operator\'s name and its arguments, like ("GaussianFill", {{"std": 0.01}}), '
        f"not {fill!r:.80}."
    )
