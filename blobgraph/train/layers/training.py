"""Layers that only a training or test net has."""

from typing import Any

from blobgraph.graph.reference import BlobName, BlobNames, BlobReference
from blobgraph.graph.scope import DeviceOption
from blobgraph.proto.caffe2_pb2 import CPU
from blobgraph.proto.dtypes import DataType
from blobgraph.train.arg_scopes import layer, layer_of
from blobgraph.train.layers.common import add_operator, without_hints
from blobgraph.train.model import ModelHelper
from blobgraph.train.optimizers.gradients import decay_weights


@layer_of("Accuracy")
def accuracy(
    model: ModelHelper, blob_in: BlobNames, blob_out: BlobName, **kwargs: Any
) -> BlobReference:
    """The share of rows whose label is among the `top_k` highest scores."""
    return add_operator(model, "Accuracy", blob_in, blob_out, **without_hints(kwargs))


@layer_of("Iter")
def iter(model: ModelHelper, blob_out: BlobName, **kwargs: Any) -> BlobReference:
    """A counter on the CPU that starts at zero, and goes up by one in each run."""
    kwargs.pop("device_option", None)
    on_cpu = DeviceOption(CPU)
    model.param_init_net.ConstantFill(
        [], blob_out, shape=[1], value=0, dtype=DataType.INT64, device_option=on_cpu, **kwargs
    )
    return add_operator(model, "Iter", blob_out, blob_out, **kwargs)


@layer
def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Add `weight_decay` times each weight of the current name scope to its gradient."""
    with model.optimizing_only(model.GetParams()):
        decay_weights(model, weight_decay, names_device=False)
