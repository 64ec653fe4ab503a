"""The text form of messages."""

from types import ModuleType

from google.protobuf import text_format
from google.protobuf.message import Message


def _to_text(message: Message) -> str:
    return text_format.MessageToString(message, as_utf8=False)


def print_like_caffe2(schema: ModuleType) -> None:
    """Make a generated module's messages print `f: 1.0`, where protobuf's C code prints `f: 1`."""
    for name in schema.DESCRIPTOR.message_types_by_name:
        message_class = getattr(schema, name)
        message_class.__str__ = message_class.__repr__ = _to_text
