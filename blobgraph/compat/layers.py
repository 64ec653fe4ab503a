"""Layers of `brew` that only old programs use."""

from typing import Any

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.train.arg_scopes import layer, layer_of
from blobgraph.train.layers.common import Name, add_parameter, constant
from blobgraph.train.layers.convolution import _convolution, conv
from blobgraph.train.layers.stateless import concat
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import FillSpec, Initializer, ParameterTags


@layer_of("Conv", _convolution)
def group_conv_deprecated(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int,
    dim_out: int,
    kernel: int,
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
    group: int = 1,
    order: str = "NCHW",
    **kwargs: Any,
) -> BlobReference:
    """A grouped convolution as one `conv` for each group, whose names end in `_gconv_<i>`."""
    require(
        group > 0 and dim_in % group == 0 and dim_out % group == 0,
        f'"{blob_out}" cannot have {group} groups of its {dim_in} inputs and {dim_out} outputs.',
    )
    names = [f"_{blob_out}_gconv_split_{index}" for index in range(group)]
    model.net.Split(blob_in, names, order=order)
    layout = dim_in // group, dim_out // group, kernel, weight_init, bias_init
    parts = [
        conv(model, name, blob_out + f"_gconv_{index}", *layout, order=order, **kwargs)
        for index, name in enumerate(names)
    ]
    return concat(model, parts, blob_out, order=order)


@layer
def moments_with_running_stats(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int,
    RunningMeanInitializer: Initializer | None = None,
    RunningVarianceInitializer: Initializer | None = None,
    order: str = "NCHW",
) -> Any:
    """Each channel's mean `_sm` and variance `_sv`. Updating `_rm` and `_riv` is up to you."""
    fills = RunningMeanInitializer or constant(0), RunningVarianceInitializer or constant(1)
    for suffix, fill in zip(("_rm", "_riv"), fills):
        add_parameter(model, blob_out + suffix, (dim_in,), fill, ParameterTags.COMPUTED_PARAM)
    axes = [order.index(letter) for letter in "NHW"]
    return model.net.Moments(
        blob_in, [blob_out + "_sm", blob_out + "_sv"], axes=axes, keepdims=False
    )
