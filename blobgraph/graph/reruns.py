"""Refusing a notebook's cell that adds its operators to the same net a second time."""

import linecache
import sys
from collections import Counter
from types import FrameType
from typing import Any

from blobgraph.errors import require
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef


class CellHistory:
    """Which run of a cell first added each of a net's operators. Outside IPython it stays empty."""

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
