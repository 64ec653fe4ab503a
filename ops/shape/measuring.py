"""What a tensor's shape tells, and ranges of numbers."""

import math

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import ANY_DEVICE, any_dtype, tuned
from blobgraph.compiler.trace import Node
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Numbers
from blobgraph.graph.spec import BOOL, INT64, Array, Result, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_size


class Shape(Operator):
    """The sizes of x along `axes`, by default all, as int64."""

    axes: tuple[int, ...] = ()

    def sizes(self, x: Shaped) -> tuple[int, ...]:
        return tuple(x.shape[checked_axis(axis, x.ndim, "axes")] for axis in self.axes) or x.shape

    def infer(self, x: Spec) -> Spec:
        return Spec.holding(self.sizes(x))

    def run(self, x: Array) -> Result:
        return np.array(self.sizes(x), INT64)

    gradient = no_gradient


@tuned(ANY_DEVICE, Shape, when=any_dtype)
def known_shape(b: Builder, node: Node[Shape]) -> None:
    b.write_known(node.outputs[0])


class Size(Operator):
    """The number of elements of x, as int64."""

    def infer(self, x: Spec) -> Spec:
        return Spec((), INT64)

    def run(self, x: Array) -> Result:
        return np.array(x.size)

    gradient = no_gradient


class HasElements(Operator):
    """Whether any of the inputs has an element."""

    def infer(self, *inputs: Spec) -> Spec:
        return Spec((), BOOL)

    def run(self, x: Array, *more: Array) -> Result:
        return np.array(any(tensor.size for tensor in (x, *more)))

    gradient = no_gradient


class IsEmpty(Operator):
    """Whether x has no element."""

    def infer(self, x: Spec) -> Spec:
        return Spec((), BOOL)

    def run(self, x: Array) -> Result:
        return np.array(x.size == 0)

    gradient = no_gradient


class Range(Operator):
    """Evenly spaced numbers, as from NumPy's arange: give stop; start and stop; or a step too."""

    def infer(self, *bounds: Spec) -> None:
        for bound in bounds:
            expect_size("Each input", bound, 1)

    def run(
        self, first: Numbers, stop: Numbers | None = None, step: Numbers | None = None
    ) -> Result:
        start, end = (0, first.item()) if stop is None else (first.item(), stop.item())
        stride = 1 if step is None else step.item()
        require(stride != 0, "The step must not be zero.")
        if first.dtype.kind == "f":
            steps = first.dtype.type(end - start) / first.dtype.type(stride)
            require(np.isfinite([steps, stride]).all(), "Start, stop and step must be finite.")
            count = max(math.ceil(steps), 0)
        else:
            count = max(-((start - end) // stride), 0)
        Spec((count,), first.dtype).check_limits()
        return (start + stride * np.arange(count)).astype(first.dtype)

    gradient = no_gradient
