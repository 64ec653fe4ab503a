"""Layers: `brew.fc(model, "x", "y", dim_in=3, dim_out=4)` adds an operator and its parameters."""

from blobgraph.compat.layers import group_conv_deprecated, moments_with_running_stats
from blobgraph.train.arg_scopes import Register, arg_scope, find_layer, has_helper
from blobgraph.train.control import cond, loop
from blobgraph.train.layers.attention import attention
from blobgraph.train.layers.convolution import conv, conv_nd, conv_transpose, group_conv
from blobgraph.train.layers.dense import elementwise_linear, embedding, fc, packed_fc, prelu
from blobgraph.train.layers.inputs import db_input, image_input
from blobgraph.train.layers.normalization import (
    instance_norm,
    layer_norm,
    lrn,
    rms_norm,
    spatial_bn,
    spatial_gn,
)
from blobgraph.train.layers.stateless import (
    arg_min,
    average_pool,
    batch_mat_mul,
    concat,
    depth_concat,
    dropout,
    gelu,
    mat_mul,
    max_pool,
    reduce_sum,
    relu,
    softmax,
    sub,
    sum,
    tanh,
    transpose,
)
from blobgraph.train.layers.training import accuracy, add_weight_decay, iter

__all__ = [
    "Register",
    "accuracy",
    "add_weight_decay",
    "arg_min",
    "arg_scope",
    "attention",
    "average_pool",
    "batch_mat_mul",
    "concat",
    "cond",
    "conv",
    "conv_nd",
    "conv_transpose",
    "db_input",
    "depth_concat",
    "dropout",
    "elementwise_linear",
    "embedding",
    "fc",
    "gelu",
    "group_conv",
    "group_conv_deprecated",
    "has_helper",
    "image_input",
    "instance_norm",
    "iter",
    "layer_norm",
    "loop",
    "lrn",
    "mat_mul",
    "max_pool",
    "moments_with_running_stats",
    "packed_fc",
    "prelu",
    "reduce_sum",
    "relu",
    "rms_norm",
    "softmax",
    "spatial_bn",
    "spatial_gn",
    "sub",
    "sum",
    "tanh",
    "transpose",
]

__getattr__ = find_layer  # for the layers that programs register
