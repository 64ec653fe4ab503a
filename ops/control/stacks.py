"""Stacks that grow by a slice in each round of a loop."""

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Form
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.tensor import Tensor
from blobgraph.runtime.workspace import Workspace

_ROOM = 2  # memory that doubles makes the copying linear in the number of rounds


class AppendSlice(WorkspaceOperator):
    """A stack with x as one more slice along its first axis. An empty one may have any shape.

    In place, it seldom has to copy the slices that are there.
    """

    outputs = "y"
    is_pure = True

    def execute(self, stack: str, x: str, *, workspace: Workspace) -> None:
        old, added = workspace.blob(stack).contents(), workspace.blob(x).contents()
        before, part = old.form.spec, added.form.spec
        require(isinstance(last := added.read(), np.ndarray), "x must be an ordinary tensor.")
        require(before.dtype == part.dtype, f"The stack is {before}, but x is {part}.")
        count = before.shape[0] if before.ndim else 1
        expect_shape("The stack", before if count else None, (count, *part.shape))
        y = workspace.blob(self.output_names[0], create=True)
        if part.dtype.hasobject:
            y.store(np.concatenate([old.read(), last[None]]) if count else last[None], None)
            return
        form = Form(Spec((count + 1, *part.shape), part.dtype), HOST)
        form.spec.check_limits()
        is_in_place = y.name == stack and old.form == Form(before, HOST)
        if is_in_place and form.spec.nbytes <= old.capacity:
            grown = Tensor(form, old.memory, old.capacity)
        else:
            grown = Tensor.empty(form, y.name, _ROOM)
            if count:
                grown.read()[:count] = old.read()
        grown.read()[count] = last
        y.tensor = grown

    def gradient(self, g: Backward) -> None:
        g.emit("AppendSliceGradient", "dy stack.shape -> dstack dx")


class AppendSliceGradient(Operator):
    outputs = "dstack dx"

    def infer(self, dy: Spec, stack: Spec) -> tuple[Spec, Spec]:
        require(dy.ndim and dy.shape[0], "dy must have at least one slice.")
        x = dy.with_shape(*dy.shape[1:])
        require(stack.size == dy.size - x.size, "dy must have one slice more than the stack.")
        return dy.with_shape(*stack.shape), x

    def run(self, dy: Array, stack: Array) -> Result:
        return dy[:-1].reshape(stack.shape), dy[-1]
