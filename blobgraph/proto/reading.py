"""Parsing messages that come from outside."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from blobgraph.errors import Error

M = TypeVar("M", bound=Message)


def as_message(kind: type[M], source: object) -> M:
    """The message that `source` is, holds behind `.Proto()`, or spells in binary form."""
    if isinstance(source, bytes | bytearray | memoryview):
        try:
            return kind.FromString(bytes(source))
        except DecodeError as error:
            raise Error(
                f"These {len(source)} bytes are no binary {kind.__name__}: they may be cut "
                f"short, in text form, or from another kind of file ({error})."
            ) from None
    message = source.Proto() if hasattr(source, "Proto") else source
    if not isinstance(message, kind):
        raise Error(f"Expected a {kind.__name__} or its bytes, but got {source!r:.80}.")
    return message
