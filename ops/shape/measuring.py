"""What a tensor's shape tells, and ranges of numbers."""

import math

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.compiler.expressions.functions import arange
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Numbers
from blobgraph.graph.spec import BOOL, INT64, Array, DType, Result, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_size, listed
from blobgraph.proto.dtypes import is_float
from blobgraph.sizes import sizing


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


class Size(Operator):
    """The number of elements of x, as int64."""

    def infer(self, x: Spec) -> Spec:
        return Spec((), INT64, (x.size,))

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

    def count(self, *bounds: Shaped) -> int | None:
        """None while the bounds are not known."""
        numbers = [number for bound in bounds for number in listed(bound) or ()]
        if len(numbers) < len(bounds):
            return None
        start, end, stride = (0, *numbers, 1) if len(bounds) == 1 else (*numbers, 1)[:3]
        require(stride != 0, "The step must not be zero.")
        if is_float(bounds[0].dtype):
            return _count_of_floats(end - start, stride, bounds[0].dtype)
        return max(-((start - end) // stride), 0)

    def infer(self, *bounds: Spec) -> Spec | None:
        for bound in bounds:
            expect_size("Each input", bound, 1)
        count = self.count(*bounds)
        return None if count is None else bounds[0].with_shape(count)

    def run(
        self, first: Numbers, stop: Numbers | None = None, step: Numbers | None = None
    ) -> Result:
        count = self.count(*(bound for bound in (first, stop, step) if bound is not None)) or 0
        Spec((count,), first.dtype).check_limits()
        numbers = arange(count) if step is None else arange(count) * step.reshape(())
        return (numbers if stop is None else numbers + first.reshape(())).astype(first.dtype)

    gradient = no_gradient


@sizing
def _count_of_floats(length: float, stride: float, dtype: DType) -> int:
    with np.errstate(all="ignore"):
        steps = dtype.type(length) / dtype.type(stride)
    require(np.isfinite([steps, stride]).all(), "Start, stop and step must be finite.")
    return max(math.ceil(steps), 0)
