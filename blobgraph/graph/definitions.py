"""Making `OperatorDef` messages, and reading what they inherit from their net."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from blobgraph.errors import Error, require
from blobgraph.graph.operator import OPERATORS, Operator, find_operator
from blobgraph.graph.origins import blame, record_origin
from blobgraph.graph.reference import BlobNames, BlobReference, as_list, resolve
from blobgraph.graph.scope import CurrentDeviceScope
from blobgraph.graph.strays import meant_by
from blobgraph.proto.arguments import arguments_of, make_argument
from blobgraph.proto.caffe2_pb2 import Argument, DeviceOption, NetDef, OperatorDef

FIELDS = ("name", "control_input", "device_option", "arg", "engine", "debug_info", "random_seed")
"""The keywords that every operator takes beside its arguments."""

SLICES = "SLICES"
"""The engine of a Concat that joins sparse gradients; see `as_it_runs`."""

# A field that Argument does not have, which protobuf copies along but neither reads nor prints.
_MARK_NUMBER, _MARK = 8191, b"\xf8\xff\x03\x01"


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
    """An operator under the current scopes. Further keywords, unless None, are its arguments.

    One that it would not heed is refused: at once if it resembles a known one, and else when the
    operator is used, since programs also make operators only to print or compare them.
    """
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
    arguments = {
        key: str(value) if isinstance(value, BlobReference) else value
        for key, value in kwargs.items()
        if value is not None
    }
    operator = OPERATORS.get(operator_type)
    try:
        unheeded = operator.unheeded(_with_own(op, arguments), len(op.input)) if operator else {}
        for key, value in arguments.items():
            if operator and key in unheeded:
                require(not meant_by(key, operator.schema().parameters), unheeded[key])
                op.arg.append(_marked(key, value, unheeded[key]))
            else:
                op.arg.append(make_argument(key, value))
    except Error as error:
        raise blame(error, op) from None
    return op


def _marked(name: str, value: Any, complaint: str) -> Argument:
    try:
        argument = make_argument(name, value)
    except Error:
        raise Error(complaint) from None
    argument.MergeFromString(_MARK)
    return argument


def _is_marked(argument: Argument) -> bool:
    fields = UnknownFieldSet(argument)
    return any(fields[at].field_number == _MARK_NUMBER for at in range(len(fields)))


def _with_own(op: OperatorDef, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {**arguments, **arguments_of(op)}


def refuse_unheeded(op: OperatorDef, net_name: str) -> None:
    """Refuse arguments that the user passed and the operator would ignore.

    Only those that `CreateOperator` marked count, so a stored net may have unknown arguments.
    """
    if typed := [arg.name for arg in op.arg if _is_marked(arg)]:
        unheeded = find_operator(op.type).unheeded(_with_own(op, {}), len(op.input))
        if complaints := [unheeded[name] for name in typed if name in unheeded]:
            raise blame(Error(" ".join(complaints)), op, net_name)


def device_option_of(op: OperatorDef, net: NetDef) -> DeviceOption:
    """The operator's device option, with what it leaves unset taken from the net's."""
    option = DeviceOption()
    option.CopyFrom(net.device_option)
    option.MergeFrom(op.device_option)
    return option


def as_it_runs(op: OperatorDef) -> OperatorDef:
    """The operator that the engine runs for this one, which is nearly always the same.

    Sparse gradients are joined by Concat, so that the net also runs in Caffe2. But only their
    indices tell where a row begins, so the first one's are its control input, and are read here.
    """
    if op.engine != SLICES or op.type != "Concat":
        return op
    inputs = [*op.input, *op.control_input]
    return OperatorDef(
        type="ConcatSlices", input=inputs, output=op.output, device_option=op.device_option
    )


def instantiate(net: NetDef, index: int) -> Operator:
    """The net's operator at `index`, with its arguments read and checked."""
    op = as_it_runs(net.op[index])
    option = device_option_of(op, net)
    # The position is part of the seed, or equal layers of a seeded net would start out equal.
    seed = (option.random_seed, index) if option.HasField("random_seed") else None
    try:
        refuse_unheeded(op, net.name)
        return find_operator(op.type)(op, seed)
    except Error as error:
        raise blame(error, op, net.name) from None
