"""From a net, its parameters and its inputs' shapes to an ONNX model."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.graph.dataflow import all_operators
from blobgraph.graph.displays import Shapes
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.origins import describe
from blobgraph.graph.reference import BlobNames, as_list, blob_name, distinct_names
from blobgraph.graph.roles import Role, input_roles
from blobgraph.graph.shapes import given_specs
from blobgraph.graph.spec import Array, Int8Tensor, Spec
from blobgraph.io.exports import ask_about
from blobgraph.io.nets import NetSource, as_net
from blobgraph.io.onnx import control  # noqa: F401  (fills the table)
from blobgraph.io.onnx.converter import Blobs, Converter, needed_operators
from blobgraph.io.onnx.message import everything_in, make_model, onnx_package
from blobgraph.io.onnx.terms import Operand, Source
from blobgraph.io.onnx.trials import Converted, Trial, named_axes, with_free_sizes
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import is_float
from blobgraph.runtime.current import CurrentBlobs
from blobgraph.runtime.handles import BlobHandles
from blobgraph.runtime.placeholders import placeholders
from blobgraph.runtime.workspace import Workspace

# How brew, Detectron, Caffe's translator and PyTorch end the name of a layer's parameter.
_PARAMETER_NAME = re.compile(r"(?i)(\A|[_./])(w|b|s|weights?|bias|scale|slopes|param)(_?\d+)?\Z")


def export_onnx(
    parameters: NetSource | Mapping[Any, Any] | Workspace,
    net: NetSource,
    shapes: Shapes,
    path: PathLike | None = None,
    *,
    outputs: BlobNames | None = None,
    constants: BlobNames = (),
    free_batch: bool = True,
    free_axes: Mapping[Any, Mapping[int, str]] | None = None,
) -> Any:
    """The net as an `onnx.ModelProto`, which is also written to `path` if there is one.

    `parameters` is an init net, a mapping from names to arrays, or a workspace, such as
    `workspace.blobs` for the current one. `shapes` gives each input's shape, or an example array
    where it is not float32. With `free_batch`, the inputs' first sizes may vary from run to run.
    `free_axes` frees and names others, as in `{"data": {2: "height", 3: "width"}}`, or fails.
    `outputs` are by default the net's external outputs, or else its last operator's first.
    `constants` names blobs that belong to the model, where they could be taken for data.
    """
    onnx_package()
    proto = as_net(net)
    require(proto.op, "The net has no operators.")
    wanted = [blob_name(blob) for blob in as_list(outputs)]
    wanted = list(dict.fromkeys(wanted or proto.external_output or proto.op[-1].output[:1]))
    require(wanted, "The net's last operator has no output. Say which outputs to export.")
    vouched = set(distinct_names(constants))
    given = given_specs(shapes)[0]
    for name in (name for name, spec in given.items() if spec.quantization):
        raise Error(f'ONNX has no Int8 tensors. Let the net make "{name}" with Int8Quantize.')
    inputs, weights = _inputs_and_weights(proto, wanted, given, parameters, vouched)
    axes = named_axes(free_axes or {}, given, inputs)
    convert = partial(_convert, proto, wanted, weights)
    converted = with_free_sizes(convert, proto.name, inputs, axes, free_batch)
    model = make_model(proto.name or "net", *converted, axes)
    if path is not None:
        with naming("write the model", path), atomic_write(path) as file:
            file.write(model.SerializeToString())
    return model


def _inputs_and_weights(
    net: NetDef,
    wanted: Sequence[str],
    given: Mapping[str, Spec],
    parameters: Any,
    constants: set[str],
) -> tuple[dict[str, Spec], dict[str, Array | Int8Tensor]]:
    blobs = {name for op in all_operators(net) for name in (*op.input, *op.output)}
    for name in itertools.chain(wanted, given, constants):
        if name not in blobs and name not in net.external_input:
            raise Error(f'Net "{net.name}" has no blob "{name}".{did_you_mean(name, blobs)}')
    positions, needed = needed_operators(net, wanted)
    read = input_roles(net).keys() | needed | set(net.external_input)
    if inner := [name for name in given if name not in read]:
        raise Error(f'Net "{net.name}" computes "{inner[0]}", so that is none of its inputs.')
    workspace, names = (
        _as_workspace(parameters, net, needed - given.keys()),
        sorted(needed - given.keys()),
    )
    tensors = {n: workspace.blob(n).tensor for n in names if workspace.HasBlob(n)}
    weights = {name: tensor.read() for name, tensor in tensors.items() if tensor}
    arrays = {name: x for name, x in weights.items() if isinstance(x, np.ndarray | Int8Tensor)}
    missing = [name for name in names if name not in weights]
    require(
        not missing,
        f'Net "{net.name}" reads {len(missing)} blobs that are neither parameters nor inputs, such '
        f"as {missing[:3]}. Give the shape of each input.",
    )
    for both in constants & given.keys():
        raise Error(f'"{both}" is given as an input and as a constant. Keep it as one of them.')
    roles = input_roles(net)
    is_workspace = isinstance(parameters, Workspace | BlobHandles | CurrentBlobs)
    unclear = [
        name
        for name, array in arrays.items()
        if name not in constants
        and _may_be_data(name, roles.get(name, Role.UNKNOWN), array, is_workspace)
    ]
    ask_about(
        net,
        unclear,
        "Give the shape of each input, and name those that the file should hold in `constants`, "
        "or with --constant.",
    )
    _refuse_state(net, positions, arrays)
    return {name: spec for name, spec in given.items() if name in needed}, arrays


def _may_be_data(name: str, role: Role, array: Array | Int8Tensor, is_from_workspace: bool) -> bool:
    """Whether an input with a value may be data instead of a parameter.

    A workspace also holds the last batch, while an init net or a dict usually holds only the model.
    """
    if isinstance(array, Int8Tensor):
        return role is Role.DATA or (is_from_workspace and role is Role.UNKNOWN)
    if not is_from_workspace:
        return role is Role.LABEL or (role is Role.DATA and is_float(array.dtype))
    is_in_layer = role in (Role.WEIGHT, Role.BIAS, Role.TABLE)
    return role is not Role.STATISTIC and not (is_in_layer and _PARAMETER_NAME.search(name))


def _refuse_state(net: NetDef, positions: Iterable[int], parameters: Collection[str]) -> None:
    for op in (net.op[index] for index in positions):
        is_idle = OPERATORS.get(op.type, Operator).is_identity and op.input[:1] == op.output
        if not is_idle and (changed := [name for name in op.output if name in parameters]):
            raise Error(
                f'{op.type}: It changes the parameter "{changed[0]}" in every run, and an ONNX '
                f"model keeps no state. Export a net built for inference.{describe(op, net.name)}"
            )


def _as_workspace(parameters: Any, net: NetDef, names: Collection[str]) -> Workspace:
    if isinstance(parameters, Workspace):
        return parameters
    workspace = Workspace()
    if hasattr(type(parameters), "keys"):
        for name in parameters.keys():  # noqa: SIM118
            if blob_name(name) in names:
                workspace.FeedBlob(name, parameters[name])
    else:
        workspace.RunNetOnce(init_net := as_net(parameters))
        for name in placeholders(init_net, net):
            workspace.remove_blob(name)
    return workspace


def _convert(
    net: NetDef,
    wanted: Sequence[str],
    weights: Mapping[str, Array | Int8Tensor],
    trials: Sequence[Trial],
    at_given_batch: Sequence[int] = (),
) -> Converted:
    converter = Converter(len(trials), at_given_batch)
    fed = {name: Operand(Source(name=name), [t[name] for t in trials]) for name in trials[0]}
    blobs: Blobs = {name: converter.constant(array, name) for name, array in weights.items()}
    blobs.update(fed)
    converter.follow(net, blobs, needed_operators(net, wanted)[0])
    for name in wanted:
        converter.real_values(name, blobs)
    results = {name: value for name in wanted if (value := blobs.get(name))}
    for source in everything_in(list(results.values())):
        if source.lacking_from is not None:
            converter.refusals.append((source.lacking_from, f'not for its output "{source.name}"'))
    if converter.refusals:
        raise _refusal(net, converter.refusals)
    require(len(results) == len(wanted), f"Not all of {list(wanted)} hold tensors after a run.")
    return fed, results


def _refusal(net: NetDef, refusals: Iterable[tuple[OperatorDef, str]]) -> Error:
    by_kind = defaultdict(list)
    for op, reason in refusals:
        by_kind[op.type, reason].append(op)
    lines = [
        f"\n  {kind}"
        + f" x{len(ops)}" * (len(ops) > 1)
        + "".join(f', at "{name}"' for name in ops[0].output[:1])
        + f": {reason}"
        for (kind, reason), ops in by_kind.items()
    ]
    return Error(
        f'These operators of net "{net.name}" cannot be converted to ONNX:{"".join(lines)}\n'
        "To export the part before them, name its outputs."
    )
