"""A model as two nets, one of which holds the parameters in its arguments."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.dataflow import left_unread
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobNames, blob_name, distinct_names
from blobgraph.graph.roles import input_roles
from blobgraph.graph.spec import UINT8, Int8Tensor
from blobgraph.io.exports import Blobs, blobs_to_store
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef, TensorProto
from blobgraph.proto.dtypes import is_float
from blobgraph.proto.reading import as_message
from blobgraph.proto.wire import append_numbers
from blobgraph.runtime.feeding import ObjectDescription, as_host_value
from blobgraph.runtime.placeholders import PLACEHOLDER_SHAPE, looks_like_placeholder

_FILLS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
    "bool": "GivenTensorBoolFill",
    "object": "GivenTensorStringFill",
}
# No fill gives these types, so a wider one is cast.
_WIDENED = {
    "float16": (np.float32, "FloatToHalf", {}),
    "bfloat16": (np.float32, "Cast", {"to": TensorProto.BFLOAT16}),
    "int8": (np.int32, "Cast", {"to": TensorProto.INT8}),
    "uint16": (np.int32, "Cast", {"to": TensorProto.UINT16}),
}


def add_tensor(net: NetDef, name: BlobName, blob: Any) -> None:
    """Append to an init net the operator that fills `name` with this array."""
    name = blob_name(name)
    require(
        not isinstance(blob, ObjectDescription),
        f'"{name}" holds no tensor, so an init net cannot make it. Leave it out.',
    )
    array = as_host_value(name, blob)
    if isinstance(array, Int8Tensor):
        _add_int8(net, name, array)
        return
    if isinstance(array, bytes):
        array = np.array([array], object)
    if array.dtype.name in _WIDENED:
        wider, cast, arguments = _WIDENED[array.dtype.name]
        add_tensor(net, f"{name}_widened", array.astype(wider))
        op = net.op.add(type=cast, name="", input=[f"{name}_widened"], output=[name])
        op.arg.extend(make_argument(*item) for item in arguments.items())
        return
    if array.dtype == np.float64 and not np.array_equal(array, array.astype(np.float32), True):
        _add_double(net, name, array)
        return
    op = net.op.add(type=_FILLS[array.dtype.name], name="", output=[name])
    op.arg.append(make_argument("shape", array.shape))
    if is_float(array.dtype):  # straight into the net, since every copy of it takes a while
        append_numbers(op.arg.add(name="values"), "floats", array)
    else:
        op.arg.append(make_argument("values", [array.tobytes()] if array.dtype == "u1" else array))


def _add_int8(net: NetDef, name: str, tensor: Int8Tensor) -> None:
    data, scale, zero_point = tensor
    is_bytes = data.dtype == UINT8
    kind = "Int8GivenTensorFill" if is_bytes else "Int8GivenIntTensorFill"
    values = data.tobytes() if is_bytes else data
    given = {"shape": data.shape, "values": values, "Y_scale": scale, "Y_zero_point": zero_point}
    op = net.op.add(type=kind, name="", output=[name])
    op.arg.extend(make_argument(*item) for item in given.items())


def _add_double(net: NetDef, name: str, array: Any) -> None:
    """Add operators that fill a float64 blob as a sum of three float32 parts.

    An operator's argument cannot hold float64.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        high = array.astype(np.float32)
        rest = np.where(np.isfinite(array), array - high, 0)
    require(np.isfinite(rest).all(), f'"{name}" is too large for an init net. Use Save.')
    middle = rest.astype(np.float32)
    parts = {f"{name}_high": high, f"{name}_middle": middle, f"{name}_low": rest - middle}
    for part, values in parts.items():
        add_tensor(net, part, np.asarray(values, np.float32).astype(np.float64))
    first, second, third = parts
    net.op.add(type="Add", name="", input=[first, second], output=[name])
    net.op.add(type="Add", name="", input=[name, third], output=[name])


def Export(
    workspace: Blobs,
    net: Net | NetDef,
    params: Iterable[BlobName],
    *,
    inputs: BlobNames | None = None,
) -> tuple[NetDef, NetDef]:
    """An init net and a predict net, as `workspace.Predictor` takes them.

    The init net holds `params` and the running statistics, and a placeholder for each input. Name
    the data in `inputs` if the net reads other blobs that could as well be constants.
    """
    init_net, predict_net = NetDef(), NetDef()
    predict_net.CopyFrom(as_message(NetDef, net))
    roles = input_roles(predict_net)
    given = None if inputs is None else distinct_names(inputs)
    for name in set(given or ()).difference(roles, predict_net.external_input):
        raise Error(f'Net "{predict_net.name}" has no input "{name}".{did_you_mean(name, roles)}')
    stored = blobs_to_store(workspace, predict_net, distinct_names(params), given)
    for name in stored:
        add_tensor(init_net, name, workspace.FetchBlob(name))
        if looks_like_placeholder(init_net.op[-1]):
            init_net.op[-1].name = "parameter"
    filled = set(stored)
    data = [name for name in distinct_names([*(given or ()), *roles]) if name not in filled]
    for name in data:
        add_tensor(init_net, name, np.zeros(PLACEHOLDER_SHAPE, np.float32))
    predict_net.external_input[:] = distinct_names([*data, *predict_net.external_input, *roles])
    predict_net.external_output[:] = _outputs_of(predict_net)
    return init_net, predict_net


def _outputs_of(net: NetDef) -> list[str]:
    """The results that nothing reads, and then any others that the net declares."""
    # Caffe2 lists only names that no operator reads, so those keep their places.
    read, state = {name for op in net.op for name in op.input}, set(net.external_input)
    results = sorted(
        (name for name in left_unread(net.op) if name not in state), key=read.__contains__
    )
    return list(dict.fromkeys([*results, *net.external_output]))
