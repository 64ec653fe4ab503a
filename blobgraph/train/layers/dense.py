"""Layers that multiply by weights of their own, convolutions aside."""

from typing import Any

from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.train.arg_scopes import layer, layer_of
from blobgraph.train.layers.common import (
    XAVIER,
    ZEROS,
    Name,
    add_operator,
    add_parameter,
    tensor_core_hint,
    unless_default,
    without_hints,
)
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import (
    FillSpec,
    InitializerClass,
    ParameterTags,
    update_initializer,
)


@layer_of("FC")
def fc(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    dim_out: int,
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    enable_tensor_core: bool = False,
    float16_compute: bool = False,
    **kwargs: Any,
) -> BlobReference:
    """A fully connected layer, with the parameters `<blob_out>_w` and `<blob_out>_b`."""
    out = blob_out or model.net.NextName()
    weights = update_initializer(WeightInitializer, weight_init, XAVIER)
    biases = update_initializer(BiasInitializer, bias_init, ZEROS)
    w = add_parameter(model, out + "_w", (dim_out, dim_in), weights, ParameterTags.WEIGHT)
    b = add_parameter(model, out + "_b", (dim_out,), biases, ParameterTags.BIAS)
    kwargs |= tensor_core_hint(enable_tensor_core) | {"float16_compute": float16_compute or None}
    return add_operator(model, "FC", [blob_in, w, b], out, **kwargs)


@layer_of("FC", fc)
def packed_fc(model: ModelHelper, *args: Any, **kwargs: Any) -> BlobReference:
    """`fc`, whose weights are packed anyway wherever that helps."""
    return fc(model, *args, **kwargs)


@layer
def embedding(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int,
    dim_out: int,
    weight_init: FillSpec = None,
    dense_gradient: bool = False,
) -> BlobReference:
    """For each integer, its row of the table `<blob_out>_w`, which is [dim_in, dim_out].

    The table starts normal with the deviation 0.02. Its gradient is sparse by default.
    """
    rows = update_initializer(None, weight_init, ("GaussianFill", {"std": 0.02}))
    table = add_parameter(model, blob_out + "_w", (dim_in, dim_out), rows, ParameterTags.WEIGHT)
    inputs = [table, blob_in]
    return add_operator(model, "Gather", inputs, blob_out, dense_gradient=dense_gradient or None)


@layer_of("ElementwiseLinear")
def elementwise_linear(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim: int,
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    **kwargs: Any,
) -> BlobReference:
    """A factor `<blob_out>_w` and an offset `<blob_out>_b` for each of `dim` columns."""
    out = blob_out or model.net.NextName()
    weights = update_initializer(None, weight_init, ("ConstantFill", {"value": 1.0}))
    biases = update_initializer(None, bias_init, ("ConstantFill", {"value": 0.0}))
    w = add_parameter(model, out + "_w", (dim,), weights, ParameterTags.WEIGHT)
    b = add_parameter(model, out + "_b", (dim,), biases, ParameterTags.BIAS)
    return add_operator(model, "ElementwiseLinear", [blob_in, w, b], out, **kwargs)


@layer_of("PRelu")
def prelu(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    num_channels: int = 1,
    slope_init: FillSpec = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> BlobReference:
    """A Relu whose slope below zero, `<blob_out>_slope`, is learned: one, or one per channel."""
    slopes = update_initializer(None, slope_init, ("ConstantFill", {"value": 0.25}))
    inputs = [blob_in, add_parameter(model, blob_out + "_slope", (num_channels,), slopes)]
    passed = without_hints(kwargs) | {"order": unless_default(order)}
    return add_operator(model, "PRelu", inputs, blob_out, **passed)
