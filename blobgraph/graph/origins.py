"""Which line of the user's code added an operator, and errors that say so.

The lines are kept beside the messages, since anything inside one would change its text.
"""

import linecache
from collections import OrderedDict
from collections.abc import Sequence

from blobgraph.errors import Error, calling_frame
from blobgraph.graph.spec import Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef

Origin = tuple[str, int]

_MOST_REMEMBERED = 50_000
_MOST_BLOBS_SHOWN = 12
_origins: OrderedDict[tuple[str, int], Origin] = OrderedDict()


def _fingerprint(op: OperatorDef) -> int:
    return hash((op.type, tuple(op.input), tuple(op.output)))


def record_origin(op: OperatorDef, net_name: str = "", origin: Origin | None = None) -> None:
    """Remember the given origin, or else the user's current line."""
    if origin is None:
        frame = calling_frame()[0]
        origin = frame.f_code.co_filename, frame.f_lineno
    fingerprint = _fingerprint(op)
    # The entry without a name serves copies of the operator in other nets.
    for key in {(net_name, fingerprint), ("", fingerprint)}:
        _origins[key] = origin
        if len(_origins) > _MOST_REMEMBERED:
            _origins.popitem(last=False)


def find_origin(op: OperatorDef, net_name: str = "") -> Origin | None:
    fingerprint = _fingerprint(op)
    return _origins.get((net_name, fingerprint)) or _origins.get(("", fingerprint))


def _listing(items: Sequence[str]) -> str:
    hidden = len(items) - _MOST_BLOBS_SHOWN
    return ", ".join(items[:_MOST_BLOBS_SHOWN]) + f" and {hidden} more" * (hidden > 0) or "none"


def describe(op: OperatorDef, net_name: str = "", specs: Sequence[Spec] = ()) -> str:
    """Indented lines that place an operator: its blobs, its net and the line that added it."""
    shapes = [f" {spec}" for spec in specs] or [""] * len(op.input)
    inputs = [f'"{name}"{shape}' for name, shape in zip(op.input, shapes)]
    outputs = [f'"{name}"' for name in op.output]
    lines = [f"inputs: {_listing(inputs)}", f"outputs: {_listing(outputs)}"]
    if net_name:
        lines.append(f'net: "{net_name}"')
    if origin := find_origin(op, net_name):
        code = linecache.getline(*origin).strip()
        lines.append(f"added at {origin[0]}:{origin[1]}" + f": {code}" * bool(code))
    return "".join(f"\n  {line}" for line in lines)


class OperatorError(Error):
    """An error that already names its operator."""


def blame(
    cause: Exception, op: OperatorDef, net_name: str = "", specs: Sequence[Spec] = ()
) -> OperatorError:
    """`cause`, reworded to start with the operator and to end with where it stands."""
    if isinstance(cause, OperatorError):
        return cause
    complaint = cause if isinstance(cause, Error) else f"{type(cause).__name__}: {cause}"
    error = OperatorError(f"{op.type}: {complaint}{describe(op, net_name, specs)}")
    error.__suppress_context__ = True
    error.__cause__ = None if isinstance(cause, Error) else cause
    return error
