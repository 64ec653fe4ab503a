"""Repeated numbers to and from arrays. Floats go through the binary form, in bulk."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from blobgraph.errors import require

MAX_MESSAGE_BYTES = 2**31 - 1

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_FLOAT_TYPES = {FieldDescriptor.TYPE_FLOAT: "<f4", FieldDescriptor.TYPE_DOUBLE: "<f8"}
_FEWEST_FOR_BULK = 64


class Field(NamedTuple):
    """One entry of a binary message: a number, or a view of its bytes."""

    number: int
    wire_type: int
    value: Any
    end: int


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DecodeError("a number is cut short")


def _varint(value: int) -> bytes:
    groups = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def _fields(data: bytes | memoryview) -> Iterator[Field]:
    view, at = memoryview(data), 0
    while at < len(view):
        tag, at = _read_varint(view, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == VARINT:
            value, at = _read_varint(view, at)
            yield Field(number, wire_type, value, at)
            continue
        is_delimited = wire_type == DELIMITED
        if not is_delimited and wire_type not in _FIXED_SIZES:
            raise DecodeError("a field has an unknown kind")
        size, at = _read_varint(view, at) if is_delimited else (_FIXED_SIZES[wire_type], at)
        at += size
        if at > len(view):
            raise DecodeError("a field is cut short")
        yield Field(number, wire_type, view[at - size : at], at)


def read_numbers(message: Message, name: str) -> np.ndarray[Any, Any]:
    """A repeated field of floats, doubles or integers as an array, which may be read-only."""
    field, items = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
    dtype = np.dtype(_FLOAT_TYPES.get(field.type, "i8"))
    if dtype.kind != "f" or len(items) < _FEWEST_FOR_BULK:
        return np.array(items, dtype)
    data = message.SerializePartialToString()
    first = next(entry for entry in _fields(data) if entry.number == field.number)
    if first.wire_type == DELIMITED:
        return np.frombuffer(first.value, dtype)
    # Unpacked, each value comes after a tag of its own.
    stride = len(_varint(field.number << 3)) + dtype.itemsize
    return np.ndarray(len(items), dtype, data, first.end - dtype.itemsize, (stride,))


def append_numbers(message: Message, name: str, array: np.ndarray[Any, Any]) -> None:
    """Extend a repeated field of floats, doubles or integers by an array's values."""
    field = message.DESCRIPTOR.fields_by_name[name]
    if field.type not in _FLOAT_TYPES:
        getattr(message, name).extend(array.ravel().tolist())
        return
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(array, _FLOAT_TYPES[field.type]).reshape(-1)
    require(
        values.nbytes < MAX_MESSAGE_BYTES * 0.8,  # unpacked, four bytes take five
        f"{values.size:,} values are past the limit of 2 GiB for a message. Use the operator "
        "Save, or blobgraph.io.write_weights.",
    )
    # Parsers take the packed form for every repeated number, whatever the schema says.
    header = _varint(field.number << 3 | DELIMITED) + _varint(values.nbytes)
    message.MergeFromString(b"".join([header, values.data]))


def parse_around(message: Message, data: memoryview, name: str) -> list[memoryview]:
    """Merge the data into the message, but for one field. Returns views of that one's entries."""
    number, entries, start, end = message.DESCRIPTOR.fields_by_name[name].number, [], 0, 0
    for field in _fields(data):
        if (field.number, field.wire_type) == (number, DELIMITED):
            message.MergeFromString(bytes(data[start:end]))
            entries.append(field.value)
            start = field.end
        end = field.end
    message.MergeFromString(bytes(data[start:]))
    return entries
