"""The greatest and the least: among tensors, and along an axis."""

from functools import reduce

import numpy as np

from blobgraph.autograd import Backward, no_gradient, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import INT64, Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import Elementwise, check_indices, checked_axis, expect_rank, expect_shape
from blobgraph.ops.math.reductions import extreme_gradient


class Max(Elementwise):
    """The maximum of tensors of one shape. Of those that tie, the first gets the gradient."""

    def run(self, x: Numbers, *more: Numbers) -> Result:
        return reduce(np.maximum, more, x)

    gradient = via("MaxGradient", "y dy x more -> dx dmore")


class Min(Elementwise):
    """The minimum of tensors of one shape. Of those that tie, the first gets the gradient."""

    def run(self, x: Numbers, *more: Numbers) -> Result:
        return reduce(np.minimum, more, x)

    gradient = via("MinGradient", "y dy x more -> dx dmore")


class MaxGradient(Operator):
    outputs = "dx dmore*"

    def infer(self, y: Spec, dy: Spec, *operands: Spec) -> Specs:
        require(len(operands) == len(self.output_names), "It has one output for each operand.")
        for tensor in (dy, *operands):
            expect_shape("Every input, like y,", tensor, y.shape)
        return operands

    def run(self, y: Numbers, dy: Numbers, *operands: Numbers) -> Arrays:
        return list(extreme_gradient(dy, np.stack(operands), y, (0,)))


class MinGradient(MaxGradient):
    pass


class _Locating(Operator):
    axis: int = -1
    keepdims: bool = True

    def infer(self, x: Spec) -> Spec:
        axis = checked_axis(self.axis, x.ndim)
        require(x.shape[axis], f"Axis {axis} is empty, so it has no greatest or least element.")
        return Spec(x.shape[:axis] + (1,) * self.keepdims + x.shape[axis + 1 :], INT64)

    gradient = no_gradient


class ArgMax(_Locating):
    """The index of the first maximum along `axis`, which stays as a size of one with `keepdims`."""

    def run(self, x: Numbers) -> Result:
        return np.argmax(x, self.axis, keepdims=self.keepdims)


class ArgMin(_Locating):
    """The index of the first minimum along `axis`, which stays as a size of one with `keepdims`."""

    def run(self, x: Numbers) -> Result:
        return np.argmin(x, self.axis, keepdims=self.keepdims)


class TopK(Operator):
    """The `k` greatest values along `axis`, in falling order; their indices along it; and their
    indices in the flattened x. A second input may give k.

    Of equal values the earlier comes first. Past the end of a short axis come 0 and the index -1.
    """

    outputs = "values indices flat_indices?"
    k: int | None = None
    axis: int = -1

    def result_shape(self, x: Shaped, k: int) -> Shape:
        require(k > 0, f"k={k} must be positive.")
        axis = checked_axis(self.axis, x.ndim)
        shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
        Spec(shape, INT64).check_limits()
        return shape

    def infer(self, x: Spec, count: Spec | None = None) -> Specs:
        if count is not None:
            require(count.size == 1, f"k must be one integer, but is {count}.")
            return None
        require(self.k is not None, "Give k either as the argument `k` or as a second input.")
        indices = Spec(self.result_shape(x, self.k or 0), INT64)
        return x.with_shape(*indices.shape), indices, indices.with_shape(indices.size)

    def run(self, x: Numbers, count: Indices | None = None) -> Arrays:
        shape = self.result_shape(x, (self.k or 0) if count is None else count.item())
        axis = self.axis % x.ndim
        # Negating would wrap the least integer round, so sort the reversed axis upwards.
        rising = np.argsort(np.flip(x, axis), axis, kind="stable")
        found = min(shape[axis], x.shape[axis])
        best = x.shape[axis] - 1 - np.flip(rising, axis).take(np.arange(found), axis)
        values = np.take_along_axis(x, best, axis)
        flat = np.take_along_axis(np.arange(x.size).reshape(x.shape), best, axis)
        missing = [(0, size - have) for size, have in zip(shape, best.shape)]
        best, flat = (np.pad(a.astype(INT64), missing, constant_values=-1) for a in (best, flat))
        return np.pad(values, missing), best, flat.ravel()

    def gradient(self, g: Backward) -> None:
        g.ignore(1, 2)
        g.emit("TopKGradient", "dvalues indices x.shape -> dx")


class TopKGradient(Operator):
    axis: int = -1

    def infer(self, dvalues: Spec, indices: Spec, x: Spec) -> Spec:
        axis = checked_axis(self.axis, x.ndim)
        expect_rank("The indices, like x,", indices, x.ndim, x.ndim)
        shape = x.shape[:axis] + indices.shape[axis : axis + 1] + x.shape[axis + 1 :]
        for tensor in (indices, dvalues):
            expect_shape("The indices and the values' gradient", tensor, shape)
        return x

    def run(self, dvalues: Floats, indices: Indices, x: Floats) -> Result:
        axis = self.axis % x.ndim
        check_indices("The index", indices, x.shape[axis], start=-1)
        spare_end = [(0, int(at == axis)) for at in range(x.ndim)]  # takes what has the index -1
        dx: Array = np.pad(np.zeros_like(x), spare_end)
        np.put_along_axis(dx, indices, dvalues, axis)
        return np.delete(dx, -1, axis)
