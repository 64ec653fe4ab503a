"""Stray arguments, which an operator does not read: the harmless ones, and what others may mean."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, TypeAlias

from blobgraph.proto.caffe2_pb2 import TensorProto

Condition: TypeAlias = Callable[[Any, int], object]
"""Takes an argument's value and the operator's number of inputs."""

HINTS = frozenset(
    """
    allow_broadcast_fastpath convolution_transform_strategy cudnn_exhaustive_search cudnn_state
    deterministic enable_tensor_core exhaustive_search float16_compute force_algo force_algo_dgrad
    force_algo_fwd force_algo_wgrad is_test max_num_tasks max_sls_workers no_prefetch order
    shared_buffer use_cudnn ws_nbytes_limit
    """.split()  # noqa: SIM905
)
"""These steer Caffe2's kernels, or are given to all layers alike. Any operator takes them."""

_NCHW_ONLY = "GenerateProposals|Heatmap.*|PSRoIPool|SpatialNarrowAs|UpsampleNearest|XCorr.*"


def _one_of(*values: object) -> Condition:
    return lambda value, inputs: value in values


def _always(value: Any, inputs: int) -> bool:
    return True


# What Caffe2's own programs pass in vain: the operators, the argument, and when it is harmless.
_CUSTOMARY: tuple[tuple[str, str, Condition], ...] = (
    (_NCHW_ONLY, "order", _one_of("NCHW")),
    (".*Adagrad", "counter_halflife", _one_of(-1)),
    (".*Adagrad", "decay_", _one_of(0, 1)),
    (".*Adagrad", "weight_decay_", _one_of(0)),
    (".*Fill", "run_once", _one_of(False)),
    ("BatchBoxCox", "min_block_size", _always),
    ("BatchBoxCox", "naive", _always),
    ("BBoxTransform|GenerateProposals", "correct_transform_coords", _one_of(True)),
    ("Conv(Transpose|[123]D)?", "no_bias", lambda value, inputs: bool(value) == (inputs == 2)),
    ("ChannelShuffle", "kernel", _one_of(1)),
    ("FileStoreHandlerCreate", "path", _always),
    ("FileStoreHandlerCreate", "prefix", _always),
    ("GivenTensorByteStringToUInt8Fill", "dtype", _one_of(TensorProto.STRING, TensorProto.UINT8)),
    ("GRUUnit", "forget_bias", _one_of(0)),
    ("MSRAFill", "std", _always),
    ("PiecewiseLinearTransform", "pieces", _always),
    ("PRelu", "alpha", _always),
    ("Python", "spatial_scale", _always),
    ("RecurrentNetwork", "backward_link_external", _always),
    ("RecurrentNetwork", "backward_link_internal", _always),
    ("RecurrentNetwork", "backward_link_offset", _always),
    ("RecurrentNetwork", "backward_step_net", _always),
    ("RecurrentNetwork", "enable_rnn_executor", _always),
    ("RecurrentNetwork", "param_grads", _always),
    ("RoIPoolF?", "sampling_ratio", _always),
    ("SoftmaxWithLoss", "only_loss", _always),
    ("Sum", "axis", lambda value, inputs: inputs > 1),
)

# Other frameworks' words, each with those that Caffe2's operators, layers and optimizers have.
_SYNONYMS = {
    "axes": "axis dims",
    "axis": "axes dims dim",
    "betas": "beta1 beta2",
    "bias": "no_bias",
    "ceil_mode": "legacy_pad",
    "data_format": "order",
    "dim": "axis axes dims",
    "dims": "axes axis",
    "dtype": "to",
    "eps": "epsilon",
    "high": "max",
    "in_channels": "dim_in",
    "in_features": "dim_in",
    "k": "top_k",
    "learning_rate": "base_lr base_learning_rate alpha",
    "low": "min",
    "lr": "base_lr base_learning_rate alpha",
    "negative_slope": "alpha",
    "num_features": "dim_in",
    "num_groups": "group",
    "out_channels": "dim_out",
    "out_features": "dim_out",
    "output_padding": "adj",
    "p": "ratio",
    "params": "parameters",
    "perm": "axes",
    "pool_size": "kernel",
    "rho": "decay",
    "scale_factor": "scale height_scale width_scale",
    "seed": "random_seed",
    "training": "is_test",
    "transA": "trans_a",
    "transB": "trans_b",
    "transpose_a": "trans_a",
    "transpose_b": "trans_b",
    "use_bias": "no_bias",
}


@cache
def customary_strays(op_type: str) -> Mapping[str, Condition]:
    """The stray arguments that an operator may be given, each with when it is harmless."""
    own = {name: when for types, name, when in _CUSTOMARY if re.fullmatch(types, op_type)}
    return dict.fromkeys(HINTS, _always) | own


def is_harmless(op_type: str, name: str, value: Any, inputs: int) -> bool:
    when = customary_strays(op_type).get(name)
    return bool(when and when(value.decode() if isinstance(value, bytes) else value, inputs))


def meant_by(name: str, known: Collection[str]) -> list[str]:
    """The known names that an unknown one probably stands for."""
    others = [word for word in known if word != name]
    synonyms = [word for word in _SYNONYMS.get(name, "").split() if word in others]
    stems = sorted((word for word in others if len(word) > 2 and name.startswith(word)), key=len)
    return synonyms or difflib.get_close_matches(name, others, n=1, cutoff=0.8) or stems[-1:]


def unknown_argument(name: str, known: Collection[str]) -> str:
    """The complaint about an argument that is none of the known ones."""
    if meant := meant_by(name, known) or meant_by(name, HINTS):
        advice = "Did you mean " + " or ".join(f'"{word}"' for word in meant) + "?"
    elif name in ("dim_in", "dim_out", "weight_init", "bias_init"):
        advice = "That is for layers such as brew.fc and brew.conv, which make their parameters."
    else:
        advice = f"Leave it out; it takes {', '.join(known) or 'none'}."
    return f'It has no argument "{name}". {advice}'
