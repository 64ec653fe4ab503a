"""Convolution layers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.train.arg_scopes import layer_of
from blobgraph.train.layers.common import XAVIER, ZEROS, Name, add_operator, add_parameter
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import (
    FillSpec,
    InitializerClass,
    ParameterTags,
    update_initializer,
)

InputTransform = Callable[[ModelHelper, Name, list[BlobName]], None]
"""Edits the list of the operator's inputs in place, just before the operator is added."""


class _Kernel(NamedTuple):
    sizes: Sequence[int]
    arguments: dict[str, Any]


def _planar(kernel: int | Sequence[int]) -> _Kernel:
    if not isinstance(kernel, Sequence):
        return _Kernel((kernel, kernel), {"kernel": kernel})
    require(len(kernel) == 2, f"kernel={kernel} must be one size or two; see brew.conv_nd.")
    return _Kernel(kernel, {"kernel_h": kernel[0], "kernel_w": kernel[1]})


def _convolution(
    op_type: str,
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: _Kernel,
    /,
    weight_init: FillSpec,
    bias_init: FillSpec,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    group: int = 1,
    transform_inputs: InputTransform | None = None,
    *,
    order: str = "NCHW",
    use_cudnn: bool = False,
    cudnn_exhaustive_search: bool = False,
    ws_nbytes_limit: int | None = None,
    no_bias: bool = False,
    float16_compute: bool = False,
    **kwargs: Any,
) -> BlobReference:
    out = blob_out or model.net.NextName()
    require(
        group > 0 and dim_in % group == 0 and dim_out % group == 0,
        f'Layer "{out}": group={group} must divide both dim_in={dim_in} and dim_out={dim_out}.',
    )
    count, channels = (dim_out, dim_in) if op_type == "Conv" else (dim_in, dim_out)
    depth = channels // group
    shape = (count, depth, *kernel.sizes) if order == "NCHW" else (count, *kernel.sizes, depth)
    weights = update_initializer(WeightInitializer, weight_init, XAVIER)
    inputs = [blob_in, add_parameter(model, out + "_w", shape, weights, ParameterTags.WEIGHT)]
    require(not (no_bias and bias_init), "With no_bias there is nothing for bias_init to fill.")
    if not no_bias:
        biases = update_initializer(BiasInitializer, bias_init, ZEROS)
        inputs.append(add_parameter(model, out + "_b", (dim_out,), biases, ParameterTags.BIAS))
    if transform_inputs is not None:
        transform_inputs(model, out, inputs)
    if use_cudnn:
        kwargs.setdefault("engine", "CUDNN")
        kwargs |= {"exhaustive_search": cudnn_exhaustive_search, "ws_nbytes_limit": ws_nbytes_limit}
    kwargs |= {"float16_compute": float16_compute or None, "group": None if group == 1 else group}
    return add_operator(model, op_type, inputs, out, **kernel.arguments, order=order, **kwargs)


@layer_of("Conv", _convolution)
def conv(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    group: int = 1,
    transform_inputs: InputTransform | None = None,
    **kwargs: Any,
) -> BlobReference:
    """A 2-D convolution, with the parameters `<blob_out>_w` and, unless `no_bias`, `_b`."""
    layout = model, blob_in, blob_out, dim_in, dim_out, _planar(kernel)
    fills = weight_init, bias_init, WeightInitializer, BiasInitializer
    return _convolution("Conv", *layout, *fills, group, transform_inputs, **kwargs)


@layer_of("Conv", _convolution)
def conv_nd(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    group: int = 1,
    transform_inputs: InputTransform | None = None,
    **kwargs: Any,
) -> BlobReference:
    """A convolution with as many dimensions as `kernel` has sizes."""
    sizes = list(kernel) if isinstance(kernel, Sequence) else [kernel]
    layout = model, blob_in, blob_out, dim_in, dim_out, _Kernel(sizes, {"kernels": sizes})
    fills = weight_init, bias_init, WeightInitializer, BiasInitializer
    return _convolution("Conv", *layout, *fills, group, transform_inputs, **kwargs)


@layer_of("Conv", _convolution)
def group_conv(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    group: int = 1,
    **kwargs: Any,
) -> BlobReference:
    """`conv`, which takes `group` just as well."""
    layout = model, blob_in, blob_out, dim_in, dim_out, _planar(kernel)
    return _convolution("Conv", *layout, weight_init, bias_init, group=group, **kwargs)


@layer_of("ConvTranspose", _convolution)
def conv_transpose(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    **kwargs: Any,
) -> BlobReference:
    """A transposed 2-D convolution, with the same parameters as `conv`."""
    layout = model, blob_in, blob_out, dim_in, dim_out, _planar(kernel)
    return _convolution("ConvTranspose", *layout, weight_init, bias_init, **kwargs)
