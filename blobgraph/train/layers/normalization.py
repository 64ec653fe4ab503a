"""Normalization layers."""

from collections.abc import Sequence
from typing import Any

from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.graph.scope import CurrentDeviceScope
from blobgraph.proto.caffe2_pb2 import CUDA
from blobgraph.train.arg_scopes import layer, layer_of
from blobgraph.train.layers.common import (
    Name,
    add_operator,
    add_parameter,
    constant,
    engine_hint,
    unless_default,
    without_hints,
)
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import Initializer, ParameterTags


def _scale_and_bias(
    model: ModelHelper, out: Name, channels: int, scale: Initializer, bias: Initializer
) -> list[BlobReference]:
    return [
        add_parameter(model, out + "_s", (channels,), scale, ParameterTags.WEIGHT),
        add_parameter(model, out + "_b", (channels,), bias, ParameterTags.BIAS),
    ]


@layer_of("SpatialBN")
def spatial_bn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Initializer | None = None,
    BiasInitializer: Initializer | None = None,
    RunningMeanInitializer: Initializer | None = None,
    RunningVarianceInitializer: Initializer | None = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> BlobReference:
    """Batch normalization, with the parameters `_s` and `_b`, and statistics `_rm` and `_riv`."""
    out = blob_out or model.net.NextName()
    fills = ScaleInitializer or constant(init_scale), BiasInitializer or constant(init_bias)
    learned = _scale_and_bias(model, out, dim_in, *fills)
    running = [
        add_parameter(model, out + suffix, (dim_in,), fill, ParameterTags.COMPUTED_PARAM)
        for suffix, fill in [
            ("_rm", RunningMeanInitializer or constant(0)),
            ("_riv", RunningVarianceInitializer or constant(1)),
        ]
    ]
    inputs = [blob_in, *learned, *running]
    outputs = [out] if kwargs.get("is_test") else [out, *running, out + "_sm", out + "_siv"]
    return add_operator(model, "SpatialBN", inputs, outputs, order=order, **kwargs)


@layer_of("GroupNorm")
def spatial_gn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Initializer | None = None,
    BiasInitializer: Initializer | None = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> BlobReference:
    """Normalization over each of `group` groups of channels, with the parameters `_s` and `_b`."""
    out = blob_out or model.net.NextName()
    fills = ScaleInitializer or constant(init_scale), BiasInitializer or constant(init_bias)
    inputs = [blob_in, *_scale_and_bias(model, out, dim_in, *fills)]
    outputs = [out, out + "_mean", out + "_std"]
    return add_operator(model, "GroupNorm", inputs, outputs, order=unless_default(order), **kwargs)


@layer_of("InstanceNorm")
def instance_norm(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name | None,
    dim_in: int,
    order: str = "NCHW",
    **kwargs: Any,
) -> BlobReference:
    """Normalization of each channel of each image, with the parameters `_s` and `_b`."""
    out = blob_out or model.net.NextName()
    inputs = [blob_in, *_scale_and_bias(model, out, dim_in, constant(1), constant(0))]
    outputs = [out] if kwargs.get("is_test") else [out, out + "_sm", out + "_siv"]
    return add_operator(model, "InstanceNorm", inputs, outputs, order=order, **kwargs)


@layer
def layer_norm(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1.0,
    initial_bias: float = 0.0,
) -> tuple[BlobReference, BlobReference, BlobReference]:
    """Normalization over the dimensions from `axis` on, whose sizes are `dim_in`.

    Its parameters are `_scale` and `_bias`. It returns the result, the mean and the deviation.
    """
    shape, tags = dim_in if isinstance(dim_in, Sequence) else (dim_in,), ParameterTags
    scale = add_parameter(model, blob_out + "_scale", shape, constant(initial_scale), tags.WEIGHT)
    bias = add_parameter(model, blob_out + "_bias", shape, constant(initial_bias), tags.BIAS)
    normalized, mean, deviation = model.net.LayerNorm(
        [blob_in, scale, bias],
        [blob_out, blob_out + "_mean", blob_out + "_std"],
        axis=axis,
        epsilon=epsilon,
        elementwise_affine=True,
    )
    return normalized, mean, deviation


@layer_of("RMSNorm")
def rms_norm(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int | Sequence[int],
    axis: int = -1,
    epsilon: float = 1e-6,
    initial_scale: float = 1.0,
    **kwargs: Any,
) -> BlobReference:
    """Division by the root mean square of the dimensions from `axis` on, whose sizes are `dim_in`.

    Its parameter is `_scale`.
    """
    shape, fill = dim_in if isinstance(dim_in, Sequence) else (dim_in,), constant(initial_scale)
    scale = add_parameter(model, blob_out + "_scale", shape, fill, ParameterTags.WEIGHT)
    outputs = [blob_out, blob_out + "_inverse_root"]
    y: BlobReference = model.net.RMSNorm(
        [blob_in, scale], outputs, axis=axis, eps=epsilon, **without_hints(kwargs)
    )[0]
    return y


@layer_of("LRN")
def lrn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    order: str = "NCHW",
    use_cudnn: bool = False,
    **kwargs: Any,
) -> BlobReference:
    """Local response normalization, across `size` neighbouring channels."""
    device = kwargs.get("device_option") or CurrentDeviceScope()
    on_cudnn = use_cudnn and device is not None and device.device_type == CUDA
    outputs = [blob_out] if on_cudnn else [blob_out, f"_{blob_out}_scale"]
    kwargs |= engine_hint(on_cudnn)
    return add_operator(model, "LRN", blob_in, outputs, order=order, **kwargs)
