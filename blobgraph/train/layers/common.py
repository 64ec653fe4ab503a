"""What all families of layers need."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from blobgraph.errors import require
from blobgraph.graph.reference import BlobReference
from blobgraph.graph.strays import HINTS
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import ExternalInitializer, FillSpec, Initializer

Name: TypeAlias = str | BlobReference
"""A layer's output, after which its parameters are named."""

XAVIER: FillSpec = ("XavierFill", {})
ZEROS: FillSpec = ("ConstantFill", {})


def constant(value: float) -> Initializer:
    return Initializer("ConstantFill", value=float(value))


def add_parameter(
    model: ModelHelper,
    name: Name,
    shape: Sequence[int],
    initializer: Initializer,
    tag: str | None = None,
) -> BlobReference:
    """A parameter, which is filled unless the model leaves that to another."""
    # Programs from Python 2 divide sizes with `/`, so whole floats count.
    require(
        all(size > 0 and size == int(size) for size in shape),
        f'Parameter "{name}" cannot have the shape {list(shape)}.',
    )
    chosen = initializer if model.init_params else ExternalInitializer()
    return model.create_param(name, [int(size) for size in shape], chosen, tag)


def add_operator(model: ModelHelper, op_type: str, *blobs: Any, **arguments: Any) -> BlobReference:
    """Add the operator to the model's net, and return its first output."""
    outputs = getattr(model.net, op_type)(*blobs, **arguments)
    first: BlobReference = outputs[0] if isinstance(outputs, tuple) else outputs
    return first


def engine_hint(use_cudnn: bool) -> dict[str, str]:
    return {"engine": "CUDNN"} if use_cudnn else {}


def tensor_core_hint(enable_tensor_core: bool) -> dict[str, str]:
    return {"engine": "TENSORCORE"} if enable_tensor_core else {}


def without_hints(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments without kernel hints, for operators to which Caffe2's layers pass none."""
    return {name: value for name, value in arguments.items() if name not in HINTS}


def unless_default(order: str) -> str | None:
    """The order, or None for NCHW, so that the usual net has no such argument, as in Caffe2."""
    return None if order == "NCHW" else order
