"""Layers: an operator and its parameters, added to a model in one call.

They put the same arguments on their operators as Caffe2's do, cuDNN's hints included, so that the
NetDefs come out the same.
"""

from collections.abc import Sequence
from typing import Any

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobNames, BlobReference
from blobgraph.graph.scope import DeviceOption
from blobgraph.proto.caffe2_pb2 import CPU
from blobgraph.proto.dtypes import DataType
from blobgraph.train.arg_scopes import layer
from blobgraph.train.model import ModelHelper
from blobgraph.train.optimizers import decay_weights
from blobgraph.train.parameters import ExternalInitializer, FillSpec, Initializer, ParameterTags

InitializerClass = type[Initializer] | None

_XAVIER: FillSpec = ("XavierFill", {})


def add_parameter(
    model: ModelHelper,
    name: BlobName,
    shape: Sequence[int],
    fill: FillSpec,
    tag: str,
    kind: InitializerClass = None,
) -> BlobReference:
    require(min(shape, default=1) > 0, f'Parameter "{name!s}" cannot have the shape {list(shape)}.')
    operator, arguments = fill or ("ConstantFill", {})
    initializer = (kind or Initializer)(operator, **arguments)
    return model.create_param(
        name, shape, initializer if model.init_params else ExternalInitializer(), tag
    )


def engine_hint(use_cudnn: bool) -> dict[str, str]:
    return {"engine": "CUDNN"} if use_cudnn else {}


def _first(outputs: Any) -> BlobReference:
    reference: BlobReference = outputs[0] if isinstance(outputs, tuple) else outputs
    return reference


def _add(model: ModelHelper, op_type: str, *blobs: Any, **arguments: Any) -> BlobReference:
    return _first(getattr(model.net, op_type)(*blobs, **arguments))


@layer
def fc(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: str | BlobReference | None,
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
    out, tags = blob_out or model.net.NextName(), ParameterTags
    shape, fill = (dim_out, dim_in), weight_init or _XAVIER
    w = add_parameter(model, out + "_w", shape, fill, tags.WEIGHT, WeightInitializer)
    b = add_parameter(model, out + "_b", (dim_out,), bias_init, tags.BIAS, BiasInitializer)
    return _add(model, "FC", [blob_in, w, b], out, **kwargs)


def _convolution(
    model: ModelHelper,
    op_type: str,
    blob_in: BlobName,
    blob_out: str | BlobReference | None,
    filters: tuple[int, int, Sequence[int]],
    dim_out: int,
    window: dict[str, Any],
    *,
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    transform_inputs: Any = None,
    order: str = "NCHW",
    use_cudnn: bool = False,
    cudnn_exhaustive_search: bool = False,
    ws_nbytes_limit: int | None = None,
    no_bias: bool = False,
    group: int = 1,
    float16_compute: bool = False,
    **kwargs: Any,
) -> BlobReference:
    out, tags = blob_out or model.net.NextName(), ParameterTags
    count, channels, kernel = filters
    require(
        group > 0 and count % group == 0 and channels % group == 0,
        f'Layer "{out}": group={group} must divide both dim_in and dim_out.',
    )
    depth = channels // group
    shape = (count, depth, *kernel) if order == "NCHW" else (count, *kernel, depth)
    fill = weight_init or _XAVIER
    inputs = [
        blob_in,
        add_parameter(model, out + "_w", shape, fill, tags.WEIGHT, WeightInitializer),
    ]
    if not no_bias:
        inputs += [
            add_parameter(model, out + "_b", (dim_out,), bias_init, tags.BIAS, BiasInitializer)
        ]
    if transform_inputs is not None:
        transform_inputs(model, out, inputs)
    if use_cudnn:
        kwargs |= {"engine": "CUDNN", "exhaustive_search": cudnn_exhaustive_search}
        kwargs["ws_nbytes_limit"] = ws_nbytes_limit
    kwargs["group"] = None if group == 1 else group
    return _add(model, op_type, inputs, out, **window, order=order, **kwargs)


def _planar(kernel: int | Sequence[int]) -> tuple[Sequence[int], dict[str, int]]:
    """A kernel's height and width, and the arguments that state them."""
    if not isinstance(kernel, Sequence):
        return (kernel, kernel), {"kernel": kernel}
    require(len(kernel) == 2, f"kernel={kernel} must be one size or two; see brew.conv_nd.")
    return kernel, {"kernel_h": kernel[0], "kernel_w": kernel[1]}


@layer
def conv(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: str | BlobReference | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    **kwargs: Any,
) -> BlobReference:
    """A 2-D convolution, with the parameters `<blob_out>_w` and, unless `no_bias`, `_b`."""
    sizes, window = _planar(kernel)
    kwargs |= {"weight_init": weight_init, "bias_init": bias_init}
    filters = dim_out, dim_in, sizes
    return _convolution(model, "Conv", blob_in, blob_out, filters, dim_out, window, **kwargs)


@layer
def group_conv(model: ModelHelper, *args: Any, **kwargs: Any) -> BlobReference:
    """`conv`, which takes `group` just as well."""
    return conv(model, *args, **kwargs)


@layer
def conv_nd(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: str | BlobReference | None,
    dim_in: int,
    dim_out: int,
    kernel: Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    **kwargs: Any,
) -> BlobReference:
    """A convolution with as many dimensions as `kernel` has sizes."""
    sizes = list(kernel) if isinstance(kernel, Sequence) else [kernel]
    kwargs |= {"weight_init": weight_init, "bias_init": bias_init}
    filters, window = (dim_out, dim_in, sizes), {"kernels": sizes}
    return _convolution(model, "Conv", blob_in, blob_out, filters, dim_out, window, **kwargs)


@layer
def conv_transpose(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: str | BlobReference | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    **kwargs: Any,
) -> BlobReference:
    """A transposed 2-D convolution, with the same parameters as `conv`."""
    sizes, window = _planar(kernel)
    kwargs |= {"weight_init": weight_init, "bias_init": bias_init}
    filters, op_type = (dim_in, dim_out, sizes), "ConvTranspose"
    return _convolution(model, op_type, blob_in, blob_out, filters, dim_out, window, **kwargs)


@layer
def spatial_bn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: str | BlobReference | None,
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
    out, tags = blob_out or model.net.NextName(), ParameterTags

    def vector(suffix: str, custom: Initializer | None, value: float, tag: str) -> BlobReference:
        initializer = custom or Initializer("ConstantFill", value=float(value))
        chosen = initializer if model.init_params else ExternalInitializer()
        return model.create_param(out + suffix, (dim_in,), chosen, tag)

    scale = vector("_s", ScaleInitializer, init_scale, tags.WEIGHT)
    bias = vector("_b", BiasInitializer, init_bias, tags.BIAS)
    mean = vector("_rm", RunningMeanInitializer, 0, tags.COMPUTED_PARAM)
    variance = vector("_riv", RunningVarianceInitializer, 1, tags.COMPUTED_PARAM)
    outputs = [out] if kwargs.get("is_test") else [out, mean, variance, out + "_sm", out + "_siv"]
    inputs = [blob_in, scale, bias, mean, variance]
    return _add(model, "SpatialBN", inputs, outputs, order=order, **kwargs)


def _without_parameters(op_type: str, name: str, summary: str) -> Any:
    def add(
        model: ModelHelper,
        blob_in: BlobName,
        blob_out: BlobName | None = None,
        use_cudnn: bool = False,
        **kwargs: Any,
    ) -> BlobReference:
        return _add(model, op_type, blob_in, blob_out, **kwargs | engine_hint(use_cudnn))

    add.__name__, add.__qualname__, add.__doc__ = name, name, summary
    return layer(add)


relu = _without_parameters("Relu", "relu", "max(x, 0).")
tanh = _without_parameters("Tanh", "tanh", "The hyperbolic tangent.")
softmax = _without_parameters("Softmax", "softmax", "Probabilities from scores.")
max_pool = _without_parameters("MaxPool", "max_pool", "The maximum of each window.")
average_pool = _without_parameters("AveragePool", "average_pool", "The mean of each window.")


@layer
def concat(
    model: ModelHelper, blobs_in: BlobNames, blob_out: BlobName, **kwargs: Any
) -> BlobReference:
    """The blobs joined along `axis`, by default that of the channels."""
    if kwargs.get("axis"):
        kwargs.pop("order", None)
    return _add(model, "Concat", blobs_in, [blob_out, f"_{blob_out!s}_concat_dims"], **kwargs)


@layer
def sum(model: ModelHelper, blob_in: BlobNames, blob_out: BlobName, **kwargs: Any) -> BlobReference:
    """The sum of blobs of one shape."""
    return _add(model, "Sum", blob_in, blob_out, **kwargs)


@layer
def accuracy(
    model: ModelHelper, blob_in: BlobNames, blob_out: BlobName, **kwargs: Any
) -> BlobReference:
    """The share of rows whose label is among the `top_k` highest scores."""
    passed = {name: kwargs.get(name) for name in ("top_k", "device_option")}
    return _add(model, "Accuracy", blob_in, blob_out, **passed)


@layer
def iter(model: ModelHelper, blob_out: BlobName, **kwargs: Any) -> BlobReference:
    """A counter that starts at zero, and goes up by one in each run."""
    on_cpu = {**kwargs, "device_option": DeviceOption(CPU)}
    model.param_init_net.ConstantFill(
        [], blob_out, shape=[1], value=0, dtype=DataType.INT64, **on_cpu
    )
    return _add(model, "Iter", blob_out, blob_out, **kwargs)


@layer
def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Add `weight_decay` times each weight to its gradient. Biases are left alone."""
    decay_weights(model, weight_decay, names_device=False)
