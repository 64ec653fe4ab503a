"""Saving memory by giving one name to blobs whose lifetimes do not overlap.

A run keeps the last value of each name, and packs all earlier values into memory that they share.
So a net with fewer names needs less. Every function returns a new NetDef.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from blobgraph.graph import dataflow, surgery
from blobgraph.graph.definitions import as_it_runs
from blobgraph.graph.net import Net
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.graph.scope import as_prefix
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.eager import WorkspaceOperator

_GRADIENT_NAME = re.compile(r"_grad(_auto(split)?_\d+)*$")


class LiveRange(NamedTuple):
    """The positions of the first operator that writes a blob, and of the last that touches it."""

    defined: int
    used: int


class Optimization(NamedTuple):
    net: NetDef
    assignments: list[list[tuple[str, LiveRange]]]
    """The groups of blobs that became one."""
    blob_assignments: dict[str, str]
    """The new name of each blob that has one."""


def _names(blobs: Iterable[Any] | None) -> set[str]:
    """The blobs' names. A sparse gradient gives those of its indices and its values."""
    groups = (blob if isinstance(blob, tuple) else [blob] for blob in blobs or ())
    return {blob_name(blob) for group in groups for blob in group}


def _depends_on_names(op: OperatorDef) -> bool:
    """Whether the operator's blobs must keep their names.

    That includes Alias: in Caffe2, which may run the result, its output shares its input's memory.
    """
    kind = OPERATORS.get(op.type)
    names_blobs = kind is None or issubclass(kind, WorkspaceOperator) or dataflow.nested_nets(op)
    return bool(names_blobs) or op.type == "Alias"


def _temporaries(net: NetDef) -> dict[str, LiveRange]:
    """The live ranges of the blobs that are written before they are read, less external outputs."""
    pinned = {*dataflow.read_before_written(net.op), *net.external_output}
    for op in filter(_depends_on_names, net.op):
        for inner in dataflow.all_operators(NetDef(op=[op])):
            pinned.update(inner.input, inner.output)
    ranges: dict[str, LiveRange] = {}
    for index, op in enumerate(net.op):
        for name in (*as_it_runs(op).input, *op.output):
            if name not in pinned:
                ranges[name] = LiveRange(ranges.get(name, (index,))[0], index)
    return ranges


def _share(net: NetDef, may_share: Callable[[str], bool], namescope: str = "") -> Optimization:
    ranges = {name: life for name, life in _temporaries(net).items() if may_share(name)}
    taken = {name for op in dataflow.all_operators(net) for name in (*op.input, *op.output)}
    candidates = (f"{namescope}__m{count}_shared" for count in itertools.count())
    new_names = (name for name in candidates if name not in taken)
    groups: dict[str, list[tuple[str, LiveRange]]] = defaultdict(list)
    renaming: dict[str, str] = {}
    free: dict[tuple[int, int], list[str]] = defaultdict(list)  # by device
    pools: dict[str, list[str]] = {}
    for index, op in enumerate(net.op):
        for name in op.output:
            if name in ranges and name not in renaming:
                pool = pools[name] = free[op.device_option.device_type, op.device_option.device_id]
                renaming[name] = pool.pop() if pool else next(new_names)
                groups[renaming[name]].append((name, ranges[name]))
        for name in dict.fromkeys([*as_it_runs(op).input, *op.output]):
            if name in ranges and ranges[name].used == index:
                pools[name].append(renaming[name])
    return Optimization(surgery.clone(net, net.name, renaming), list(groups.values()), renaming)


def share_grad_blobs(
    net: Net | NetDef,
    losses: Iterable[BlobName],
    param_grads: Iterable[Any],
    namescope: str,
    dont_share_blobs: Iterable[BlobName] | None = None,
    share_activations: bool = False,
    blob_shapes: object = None,
) -> NetDef:
    """Share the gradients within a name scope, but for those of the parameters.

    With `share_activations`, so are the outputs of all layers with weights but the last two.
    `blob_shapes` is not needed, since memory is laid out when the shapes are known.
    """
    proto, prefix = as_message(NetDef, net), as_prefix(namescope)
    kept = _names(losses) | _names(param_grads) | _names(dont_share_blobs)
    layer_outputs = [
        op.output[0]
        for op in proto.op
        if share_activations and not op.is_gradient_op and op.output
        if any(name.endswith("_w") for name in op.input[1:]) and op.output[0] not in op.input
    ]
    activations = set(layer_outputs[:-2])

    def may_share(name: str) -> bool:
        is_in_scope = name.startswith((prefix, f"_{prefix}"))
        is_wanted = name in activations or bool(_GRADIENT_NAME.search(name))
        return is_in_scope and is_wanted and name not in kept

    return _share(proto, may_share, prefix).net


def optimize_inference_for_dag(
    net: Net | NetDef, input_blobs: Iterable[BlobName], namescope: str = ""
) -> NetDef:
    """Share the activations within a name scope. External outputs and unread results stay."""
    proto, prefix = as_message(NetDef, net), as_prefix(namescope)
    kept = _names(input_blobs) | set(dataflow.left_unread(proto.op))
    return _share(proto, lambda name: name.startswith(prefix) and name not in kept, prefix).net


def optimize_interference(
    net: Net | NetDef,
    static_blobs: Iterable[BlobName],
    ordering_function: object = None,
    blob_sizes: object = None,
    algo: object = None,
) -> Optimization:
    """Share all that the net computes, but for `static_blobs` and its external outputs.

    The operators keep their order, and the last three parameters are not needed.
    """
    kept = _names(static_blobs)
    return _share(as_message(NetDef, net), lambda name: name not in kept)


def optimize_inference_fast(net: Net | NetDef, static_blobs: Iterable[BlobName]) -> NetDef:
    """`optimize_interference`, returning only the net."""
    return optimize_interference(net, static_blobs).net


def release_blobs_when_used(
    netproto: Net | NetDef,
    dont_free_blobs: Iterable[BlobName],
    selector_fun: Callable[[str], bool] | None = None,
) -> NetDef:
    """Add a Free after the last use of each intermediate blob that `selector_fun` accepts."""
    proto = as_message(NetDef, netproto)
    kept = _names(dont_free_blobs) | set(dataflow.left_unread(proto.op))
    freed_after = defaultdict(list)
    for name, life in _temporaries(proto).items():
        if name not in kept and (selector_fun is None or selector_fun(name)):
            freed_after[life.used].append(name)
    result = surgery.clone(proto, proto.name, op_id_mask=[])
    for index, op in enumerate(proto.op):
        result.op.append(op)
        for name in freed_after[index]:
            result.op.add(type="Free", input=[name], output=[name])
    return result
