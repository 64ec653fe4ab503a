"""Python values to and from `Argument` messages."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from google.protobuf.message import Message

from blobgraph.errors import Error
from blobgraph.proto.caffe2_pb2 import Argument, NetDef, OperatorDef, TensorProto
from blobgraph.proto.dtypes import is_float, kind_of
from blobgraph.proto.wire import append_numbers

_LIST_FIELDS = {"i": "ints", "f": "floats", "s": "strings", "n": "nets", "t": "tensors"}


def _field_for(value: object) -> str | None:
    if isinstance(value, Integral | np.bool_):
        return "i"
    if isinstance(value, Real):
        return "f"
    if isinstance(value, str | bytes):
        return "s"
    if isinstance(value, NetDef):
        return "n"
    return "t" if isinstance(value, TensorProto) else None


def _encode(field: str, value: Any) -> Any:
    if field == "i":
        return int(value)
    if field == "f":
        return float(value)
    return value.encode() if isinstance(value, str) else value


def _fill_list(argument: Argument, values: Iterable[Any]) -> None:
    if isinstance(values, np.ndarray):
        if kind_of(values.dtype) in "fiu":  # in bulk, since whole weights arrive this way
            append_numbers(argument, "floats" if is_float(values.dtype) else "ints", values)
            return
        values = values.ravel()
    items = list(values)
    fields = {_field_for(sample) for sample in {type(item): item for item in items}.values()}
    if fields == {"i", "f"}:
        fields = {"f"}
    if None in fields or len(fields) > 1:
        raise TypeError("a list must hold only numbers, only strings or only nets")
    for field in filter(None, fields):
        getattr(argument, _LIST_FIELDS[field]).extend(_encode(field, item) for item in items)


def make_argument(name: str, value: Any) -> Argument:
    """An `Argument` for a number, string, net or tensor, or for a list or array of one of them."""
    argument = Argument(name=name)
    field = _field_for(value)
    try:
        if field is None:
            _fill_list(argument, value)
        elif isinstance(value, Message):
            getattr(argument, field).CopyFrom(value)
        else:
            setattr(argument, field, _encode(field, value))
    except (TypeError, ValueError) as error:
        raise Error(f'Argument "{name}" cannot be {value!r:.80}: {error}.') from None
    return argument


def set_argument(op: OperatorDef, name: str, value: Any) -> None:
    """Give the operator this argument, in place of any of the same name."""
    for index in reversed(range(len(op.arg))):
        if op.arg[index].name == name:
            del op.arg[index]
    op.arg.append(make_argument(name, value))


def arguments_of(op: OperatorDef) -> dict[str, Any]:
    """The values by their names. Of several with one name, the first counts."""
    return {argument.name: argument_value(argument) for argument in reversed(op.arg)}


def argument_value(argument: Argument) -> Any:
    """What an `Argument` holds. Strings come as bytes, and lists as sequences."""
    for field, value in argument.ListFields():
        if field.name != "name":
            return value
    return ()
