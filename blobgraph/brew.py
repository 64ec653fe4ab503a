"""Layers: `brew.fc(model, "x", "y", dim_in=3, dim_out=4)` adds an operator and its parameters."""

from blobgraph.train.arg_scopes import arg_scope
from blobgraph.train.layers import (
    accuracy,
    add_weight_decay,
    average_pool,
    concat,
    conv,
    conv_nd,
    conv_transpose,
    fc,
    group_conv,
    iter,
    max_pool,
    relu,
    softmax,
    spatial_bn,
    sum,
    tanh,
)

__all__ = [
    "accuracy",
    "add_weight_decay",
    "arg_scope",
    "average_pool",
    "concat",
    "conv",
    "conv_nd",
    "conv_transpose",
    "fc",
    "group_conv",
    "iter",
    "max_pool",
    "relu",
    "softmax",
    "spatial_bn",
    "sum",
    "tanh",
]
