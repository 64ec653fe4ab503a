"""Keeping the latest rows of a stream."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.spec import Array, Spec
from blobgraph.locks import fork_safe_lock
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.workspace import Workspace

_LOCK = fork_safe_lock()


def _array(workspace: Workspace, name: str) -> Array:
    value: Array = workspace.blob(name).read()
    require(isinstance(value, np.ndarray), f'"{name}" must hold a tensor.')
    return value


class LastNWindowCollector(WorkspaceOperator):
    """Adds the rows of `data` to a ring of at most `num_to_collect`, which may start as no tensor.

    `cursor` is the position for the next row, and `visited` counts all rows. Threads may share
    the ring, with or without a `mutex`.
    """

    outputs = "ring cursor visited?"
    num_to_collect: int
    gradient = no_gradient

    def execute(
        self,
        ring: str,
        cursor: str,
        data: str,
        mutex: str | None = None,
        visited: str | None = None,
        *,
        workspace: Workspace,
    ) -> None:
        size, state = self.num_to_collect, [ring, cursor, *filter(None, [visited])]
        require(size > 0, f"num_to_collect={size} must be positive.")
        require(list(self.output_names) == state, f"It works in place: its outputs are {state}.")
        new = _array(workspace, data)
        expect_rank(f'"{data}"', new, 1)
        with _LOCK:
            counts = [_array(workspace, name) for name in state[1:]]
            for name, count in zip(state[1:], counts):
                expect_size(f'"{name}"', count, 1)
                require(count.dtype.kind == "i", f'"{name}" must hold an integer.')
            rows = _array(workspace, ring) if workspace.tensor_in(ring) else new[:0]
            rows, at = (rows, int(counts[0].item())) if rows.size else (new[:0], 0)
            require(
                rows.ndim and Spec.of(rows[:0]) == Spec.of(new[:0]),
                f'The rows of "{data}", {Spec.of(new)}, do not suit "{ring}", {Spec.of(rows)}.',
            )
            require(
                0 <= at < size and (len(rows) == size or at == len(rows)),
                f'"{cursor}" is {at}, which does not suit {len(rows)} of {size} rows.',
            )
            if len(new) > size:
                rows, at = new[-size:].copy(), 0
            else:
                rows = np.concatenate([rows, new[: size - len(rows)]])
                rows[(at + np.arange(len(new))) % size] = new
                at = (at + len(new)) % size
            values = rows, np.full_like(counts[0], at), *(n + len(new) for n in counts[1:])
            for name, value in zip(state, values):
                workspace.blob(name).store(np.asarray(value), None)
