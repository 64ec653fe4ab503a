"""Noticing that a notebook's cell has added its operators to the same net a second time."""

import linecache
import sys

from blobgraph.errors import calling_frame, warn
from blobgraph.proto.caffe2_pb2 import OperatorDef


class CellHistory:
    """Which run of a cell first added each of a net's operators. Outside IPython it stays empty."""

    def __init__(self) -> None:
        self._first_run: dict[tuple[object, ...], int] = {}
        self._warned_in: int | None = None

    def note(self, op: OperatorDef, net_name: str) -> None:
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        if shell is None or not op.output:
            return
        run, frame = shell.execution_count, calling_frame()[0]
        # An edited line may pass the same inputs, and an unchanged one other inputs.
        sources = tuple(op.input), linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        runs = {self._first_run.setdefault((op.type, *op.output, s), run) for s in sources}
        if runs != {run} and self._warned_in != run:
            self._warned_in = run
            warn(
                f'Net "{net_name}" already has a {op.type} that writes "{op.output[0]}", from an '
                "earlier run of a cell. Now it has two, and both will run. To replace it, make "
                "the net anew in the cell that adds its operators."
            )
