"""Messages in binary or text form, as any version of Caffe2 and any editor saved them."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from blobgraph.errors import Error, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.proto import caffe2_pb2
from blobgraph.proto.wire import MAX_MESSAGE_BYTES

M = TypeVar("M", bound=Message)

_MAX_NESTING = 100  # as in protobuf's binary parser

_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19\x1b-\x1f]")
_TEXT_START = re.compile(r"[\s\ufeff]*([!-~]|\Z)")

# Strings and comments come first, so that nothing within them is taken for a field.
_STRING = r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"""
_OLD_SPELLING = re.compile(
    rf"""{_STRING}|\#.*
    |\b(?P<renamed>cuda_gpu_id|hip_gpu_id|net_type)(?=\s*:)
    |\bdevice_type\s*:\s*(?P<device>[A-Z_]+)
    |\b(?P<dropped>(?:storage_type|uuid)\s*:\s*(?:{_STRING}|\w+)[,;]?)""",
    re.VERBOSE,
)
_NEW_NAMES = {"cuda_gpu_id": "device_id", "hip_gpu_id": "device_id", "net_type": "type"}


class UnreadableMessage(Error, DecodeError):
    """Also a DecodeError, which is what programs written for Caffe2 catch."""


def _as_text(data: bytes) -> str | None:
    """The data decoded as text, or None if it can only be a binary message."""
    encoding = json.detect_encoding(data)
    is_binary = (
        _CONTROL_CHARACTER.search(data)
        if encoding == "utf-8"
        else not _TEXT_START.match(data[:64].decode(encoding, "replace"))
    )
    # What is not UTF-8 does no harm in a comment; elsewhere, `_parse_text` refuses it.
    return None if is_binary else data.decode(encoding, "replace")


def _respelt(match: re.Match[str]) -> str:
    if match["renamed"]:
        return _NEW_NAMES[match["renamed"]]
    if device := (match["device"] or "").removeprefix("PROTO_"):
        return f"device_type: {dict(caffe2_pb2.DeviceType.items()).get(device, device)}"
    if match["dropped"] or match[0].startswith("#"):
        return ""
    if "\N{REPLACEMENT CHARACTER}" in match[0]:
        raise text_format.ParseError(f"{match[0]:.80} is not in UTF-8; save the file as that")
    return match[0]


def _parse_text(kind: type[M], text: str) -> M:
    lines = re.sub(r"\r\n?", "\n", text.lstrip("\N{BYTE ORDER MARK}").rstrip("\x1a"))
    try:
        message = text_format.Parse(_OLD_SPELLING.sub(_respelt, lines), kind())
        if _depth(message) <= _MAX_NESTING:
            return message
    except RecursionError:
        pass
    raise text_format.ParseError(f"it nests more than {_MAX_NESTING} deep")


def _depth(message: Message) -> int:
    groups = (value for field, value in message.ListFields() if field.message_type)
    parts = (
        part for group in groups for part in ([group] if isinstance(group, Message) else group)
    )
    return 1 + max(map(_depth, parts), default=0)


def _parse_binary(kind: type[M], data: bytes) -> M:
    message = kind.FromString(data)
    # A later schema may add fields, but would not give a known one another type.
    known = message.DESCRIPTOR.fields_by_number
    unknown = UnknownFieldSet(message)
    strangers = [unknown[index].field_number for index in range(len(unknown))]
    if strangers and (not message.ListFields() or any(number in known for number in strangers)):
        raise DecodeError("its fields are those of another message")
    return message


def TryReadProtoWithClass(cls: type[M], s: str | bytes) -> M:
    """A message of this class, from its text or binary form."""
    if not isinstance(s, str | bytes | bytearray | memoryview):
        raise Error(f"Expected the text or bytes of a {cls.__name__}, but got {s!r:.80}.")
    data = s.encode(errors="replace") if isinstance(s, str) else bytes(s)
    complaint, guess = None, guess_kind(data)
    if (text := _as_text(data)) is not None:
        try:
            return _parse_text(cls, text)
        except (text_format.ParseError, ValueError) as error:
            complaint = f"This text is no {cls.__name__}: {str(error).rstrip('.'):.300}.{guess}"
    try:
        message = _parse_binary(cls, data)
        if not (complaint and UnknownFieldSet(message)):  # or else text passed by chance
            return message
    except (DecodeError, UnicodeDecodeError):
        pass
    raise UnreadableMessage(
        complaint
        or f"These {len(data):,} bytes are no {cls.__name__}."
        + (guess or " They may be cut short, or from another kind of file.")
    )


def read_bytes(path: PathLike) -> bytes:
    """The contents of a file that is to hold one message."""
    size = Path(path).stat().st_size
    require(size <= MAX_MESSAGE_BYTES, "It is past the limit of 2 GiB for a message.")
    data = Path(path).read_bytes()
    require(data, "The file is empty.")
    return data


def GetContentFromProto(obj: Message, function_map: Mapping[type, Callable[[Any], Any]]) -> Any:
    """What the function for the message's class makes of it; None if there is no such function."""
    function = function_map.get(type(obj))
    return function(obj) if function else None


def GetContentFromProtoString(
    s: str | bytes, function_map: Mapping[type, Callable[[Any], Any]]
) -> Any:
    """Parse `s` as the first of the classes that fits, and call that class's function on it."""
    for kind, function in function_map.items():
        try:
            message: Message = TryReadProtoWithClass(kind, s)
        except UnreadableMessage:
            continue
        return function(message)
    names = ", ".join(kind.__name__ for kind in function_map)
    raise UnreadableMessage(f"The message is none of these: {names}.")


def ConvertProtoToBinary(
    proto_class: type[Message], filename: PathLike, out_filename: PathLike
) -> None:
    """Write the binary form of the message in a text file."""
    with naming("read", filename):
        message = TryReadProtoWithClass(proto_class, read_bytes(filename))
    with naming("write", out_filename), atomic_write(out_filename) as file:
        file.write(message.SerializeToString())
