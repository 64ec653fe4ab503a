"""Layers without parameters."""

from typing import Any, Protocol

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobNames, BlobReference
from blobgraph.train.arg_scopes import layer, layer_of
from blobgraph.train.layers.common import Name, add_operator, engine_hint, tensor_core_hint
from blobgraph.train.model import ModelHelper


class _Stateless(Protocol):
    def __call__(
        self,
        model: ModelHelper,
        blob_in: BlobNames,
        blob_out: BlobName | None = None,
        **kwargs: Any,
    ) -> BlobReference: ...


def _one_operator(op_type: str, name: str, summary: str, *, has_cudnn: bool) -> _Stateless:
    def add(
        model: ModelHelper, blob_in: BlobNames, blob_out: BlobName | None = None, **kwargs: Any
    ) -> BlobReference:
        if has_cudnn:
            kwargs |= engine_hint(kwargs.pop("use_cudnn", False))
        return add_operator(model, op_type, blob_in, blob_out, **kwargs)

    add.__name__, add.__qualname__, add.__doc__ = name, name, summary
    return layer(add, op_type)


relu = _one_operator("Relu", "relu", "max(x, 0).", has_cudnn=True)
gelu = _one_operator("Gelu", "gelu", "The Gaussian error linear unit.", has_cudnn=False)
tanh = _one_operator("Tanh", "tanh", "The hyperbolic tangent.", has_cudnn=True)
softmax = _one_operator("Softmax", "softmax", "Probabilities from scores.", has_cudnn=True)
max_pool = _one_operator("MaxPool", "max_pool", "Each window's maximum.", has_cudnn=True)
average_pool = _one_operator("AveragePool", "average_pool", "Each window's mean.", has_cudnn=True)
transpose = _one_operator("Transpose", "transpose", "The `axes` reordered.", has_cudnn=True)
sum = _one_operator("Sum", "sum", "The sum of blobs of one shape.", has_cudnn=False)
sub = _one_operator("Sub", "sub", "The first blob less the second.", has_cudnn=False)
mat_mul = _one_operator("MatMul", "mat_mul", "The product of two matrices.", has_cudnn=False)
reduce_sum = _one_operator("ReduceSum", "reduce_sum", "The sum over `axes`.", has_cudnn=False)
arg_min = _one_operator("ArgMin", "arg_min", "Where along `axis` the minimum is.", has_cudnn=False)


@layer_of("BatchMatMul")
def batch_mat_mul(
    model: ModelHelper,
    blob_in: BlobNames,
    blob_out: BlobName,
    enable_tensor_core: bool = False,
    **kwargs: Any,
) -> BlobReference:
    """The products of two stacks of matrices."""
    kwargs |= tensor_core_hint(enable_tensor_core)
    return add_operator(model, "BatchMatMul", blob_in, blob_out, **kwargs)


@layer_of("Concat")
def concat(model: ModelHelper, blobs_in: BlobNames, blob_out: Name, **kwargs: Any) -> BlobReference:
    """The blobs joined along `axis`, by default that of the channels."""
    if kwargs.get("axis"):
        kwargs.pop("order", None)
    return add_operator(model, "Concat", blobs_in, [blob_out, f"_{blob_out}_concat_dims"], **kwargs)


@layer_of("Concat")
def depth_concat(
    model: ModelHelper, blobs_in: BlobNames, blob_out: Name, **kwargs: Any
) -> BlobReference:
    """The older name of `concat`."""
    return concat(model, blobs_in, blob_out, **kwargs)


@layer_of("Dropout")
def dropout(
    model: ModelHelper, blob_in: BlobName, blob_out: Name, use_cudnn: bool = False, **kwargs: Any
) -> BlobReference:
    """Zeros in place of a random share `ratio` of the values, unless `is_test`."""
    require(
        "is_test" in kwargs,
        f'Dropout layer "{blob_out}" needs the argument is_test: False to train, True to predict.',
    )
    kwargs["engine"] = "CUDNN" if use_cudnn else "DEFAULT"
    return add_operator(model, "Dropout", blob_in, [blob_out, f"_{blob_out}_mask"], **kwargs)
