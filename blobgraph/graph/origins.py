"""Which line or cell of the user's code added an operator, and errors that say so.

The lines are kept beside the messages, since anything inside one would change its text.
"""

import linecache
import sys
from collections import Counter, OrderedDict
from collections.abc import Sequence
from types import FrameType
from typing import Any

from blobgraph.errors import Error, calling_frame, require
from blobgraph.graph.spec import Spec
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef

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


class CellHistory:
    """Which run of a cell first added each of a net's operators. Outside IPython it stays empty.

    It refuses a cell that adds its operators to the same net a second time.
    """

    def __init__(self) -> None:
        self._first_run: dict[tuple[object, ...], int] = {}
        self._writes = Counter[str]()

    def note(self, op: OperatorDef, net: NetDef) -> None:
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        if shell is None or not op.output:
            return
        # An unchanged line may pass other inputs, and an edited one the very same values.
        signs = [_line_of_cell(shell), tuple((name, self._writes[name]) for name in op.input)]
        keys = [(op.type, *op.output, sign) for sign in signs if sign]
        run = shell.execution_count
        if any(self._first_run.get(key, run) != run for key in keys):
            require(
                not any((old.type, old.output) == (op.type, op.output) for old in net.op),
                f'Net "{net.name}" already has a {op.type} that writes "{op.output[0]}", from an '
                "earlier run of a cell. To replace it, make the net or model anew in the cell "
                "that adds its operators. To have both, add them in one cell, or name their "
                "outputs differently.",
            )
        self._first_run.update(dict.fromkeys(keys, run))
        self._writes.update(op.output)


def _line_of_cell(shell: Any) -> str:
    """The cell's own line that is running, and not that of a function which several cells call."""
    line = ""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is shell.user_global_ns:
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return line.strip()
