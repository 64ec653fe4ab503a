"""NetDef files."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import EncodeError

from blobgraph.autograd.nested import check_nesting
from blobgraph.errors import Error, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.graph.dataflow import all_operators
from blobgraph.graph.net import Net
from blobgraph.graph.operator import find_operator
from blobgraph.io.messages import TryReadProtoWithClass, read_bytes
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.reading import as_message
from blobgraph.proto.wire import MAX_MESSAGE_BYTES

NetSource: TypeAlias = Net | NetDef | bytes | PathLike

_TEXT_SUFFIXES = (".pbtxt", ".prototxt", ".txt")
_HARMLESS = ("Dropout", "If", "NanCheck")  # though they are not pure


def _is_name(text: str | bytes) -> bool:
    return isinstance(text, str) and text.isprintable()  # protobuf gives bytes for broken UTF-8


def _parse_net(data: bytes) -> NetDef:
    net = TryReadProtoWithClass(NetDef, data)
    guess = guess_kind(data) or " It may be cut short, or another kind of message."
    require(net.op or (net.name and _is_name(net.name)), f"It holds no net.{guess}")
    for index, op in enumerate(net.op):
        require(op.type and _is_name(op.type), f"Its operator {index} has no type.{guess}")
    return net


def read_net(path: PathLike) -> NetDef:
    """The net in a binary or text file."""
    with naming("read the net", path):
        return _parse_net(read_bytes(path))


def require_harmless(net: NetDef) -> None:
    """Refuse a net that does more than compute, such as one that calls Python or writes files.

    Use it before you run a model that someone else made.
    """
    for op in all_operators(net):
        require(
            op.type in _HARMLESS or find_operator(op.type).is_pure,
            f"It has the operator {op.type}, which does more than compute, and so is not run.",
        )


def as_net(source: NetSource) -> NetDef:
    """The net in a file, in its contents, or in a message. The last is not copied."""
    if isinstance(source, str | os.PathLike):
        return read_net(source)
    return _parse_net(source) if isinstance(source, bytes) else as_message(NetDef, source)


def write_net(net: Net | NetDef, path: PathLike) -> None:
    """Write a net: as text if the file's name ends in .pbtxt, .prototxt or .txt, else binary."""
    write_nets({path: net})


def write_nets(nets: Mapping[PathLike, Net | NetDef]) -> None:
    """Write nets that belong together, by their paths. No file changes until all are written."""
    with ExitStack() as stack:
        for path, net in nets.items():
            proto = as_message(NetDef, net)
            stack.enter_context(naming("write the net", path))
            data = _encoded(proto, Path(path).suffix.lower() in _TEXT_SUFFIXES)
            file = stack.enter_context(atomic_write(path))
            file.write(data)
            file.flush()  # so that a full disk shows now


def _encoded(net: NetDef, is_text: bool) -> bytes:
    for op in net.op:
        check_nesting(op)  # or it could not be read back
    too_large = "It is past the limit of 2 GiB. Keep the parameters in a file of their own."
    try:
        data = str(net).encode() if is_text else net.SerializeToString()
    except EncodeError as error:
        raise Error(too_large if net.IsInitialized() else str(error)) from None
    require(len(data) <= MAX_MESSAGE_BYTES, too_large)
    return data
