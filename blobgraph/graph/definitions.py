"""Making `OperatorDef` messages, and reading what they inherit from their net."""

from collections.abc import Iterable
from typing import Any

from blobgraph.errors import Error
from blobgraph.graph.operator import Operator, find_operator
from blobgraph.graph.origins import blame, record_origin
from blobgraph.graph.reference import BlobNames, BlobReference, as_list, resolve
from blobgraph.graph.scope import CurrentDeviceScope
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import Argument, DeviceOption, NetDef, OperatorDef


def CreateOperator(
    operator_type: str,
    inputs: BlobNames | None,
    outputs: BlobNames | None,
    name: str = "",
    control_input: BlobNames | None = None,
    device_option: DeviceOption | None = None,
    arg: Iterable[Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    **kwargs: Any,
) -> OperatorDef:
    """An operator under the current scopes. Further keywords, unless None, are its arguments."""
    op = OperatorDef(
        type=operator_type,
        name=name,
        input=[resolve(blob) for blob in as_list(inputs)],
        output=[resolve(blob) for blob in as_list(outputs)],
        control_input=[resolve(blob) for blob in as_list(control_input)],
        device_option=device_option or CurrentDeviceScope(),
        arg=arg,
        engine=engine,
        debug_info=debug_info,
    )
    record_origin(op)
    if (seed := kwargs.pop("random_seed", None)) is not None:
        op.device_option.random_seed = seed
    try:
        op.arg.extend(
            make_argument(key, str(value) if isinstance(value, BlobReference) else value)
            for key, value in kwargs.items()
            if value is not None
        )
    except Error as error:
        raise blame(error, op) from None
    return op


def device_option_of(op: OperatorDef, net: NetDef) -> DeviceOption:
    """The operator's device option, with what it leaves unset taken from the net's."""
    option = DeviceOption()
    option.CopyFrom(net.device_option)
    option.MergeFrom(op.device_option)
    return option


def instantiate(net: NetDef, index: int) -> Operator:
    """The net's operator at `index`, with its arguments read and checked."""
    op = net.op[index]
    option = device_option_of(op, net)
    # The position is part of the seed, or equal layers of a seeded net would start out equal.
    seed = (option.random_seed, index) if option.HasField("random_seed") else None
    try:
        return find_operator(op.type)(op, seed)
    except Error as error:
        raise blame(error, op, net.name) from None
