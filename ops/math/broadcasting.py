"""Operators on two tensors whose shapes broadcast, in NumPy's way or in Caffe2's older one."""

from collections.abc import Mapping
from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.math.sums import wide_sum
from blobgraph.sizes import broadcast_shapes


class Broadcasting(Operator, abstract=True):
    """Shapes broadcast as in NumPy. With `broadcast=1`, `b` instead lines up with the dimensions
    of `a` from `axis` (or the letter `axis_str` of `order`) onwards; by default, with the last.
    """

    broadcast: bool = False
    axis: int = -1
    axis_str: str = ""
    order: str = "NCHW"

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        complaints = super().unheeded(arguments, inputs)
        for name in () if arguments.get("broadcast", cls.broadcast) else ("axis", "axis_str"):
            if name in arguments and arguments[name] != getattr(cls, name):
                complaints[name] = f'"{name}" counts only together with broadcast=1.'
        return complaints

    def aligned_shape(self, a: Shaped, b: Shaped) -> Shape:
        """The shape that `b` must take for NumPy to broadcast it rightly."""
        return self.lined_up(a, b) if self.broadcast else b.shape

    def lined_up(self, a: Shaped, b: Shaped) -> Shape:
        """`aligned_shape` in the older way."""
        if b.size == 1:
            return ()
        axis = a.ndim - b.ndim if self.axis == -1 else self.axis
        if self.axis_str:
            axis = self.order.find(self.axis_str) if len(self.axis_str) == 1 else -1
        start = min(max(axis, 0), a.ndim)
        shape = (1,) * start + b.shape + (1,) * (a.ndim - start - b.ndim)
        while len(shape) > a.ndim and shape[-1] == 1:
            shape = shape[:-1]
        require(
            axis >= 0 and len(shape) == a.ndim and all(n in (1, m) for m, n in zip(a.shape, shape)),
            f"With broadcast=1, the shape {list(b.shape)} must occur in {list(a.shape)} from "
            f"axis {axis} onwards. Check the argument `axis`.",
        )
        return shape

    def aligned(self, a: Shaped, b: Array) -> Array:
        return b.reshape(self.aligned_shape(a, b))

    def result_shape(self, a: Shaped, b: Shaped) -> Shape:
        try:
            return broadcast_shapes(a.shape, self.aligned_shape(a, b))
        except ValueError:
            raise Error(
                f"The shapes {list(a.shape)} and {list(b.shape)} do not broadcast. To line the "
                "second up with an inner axis, pass broadcast=1 and axis."
            ) from None


class Binary(Broadcasting, abstract=True):
    outputs = "c"
    keeps_shape = True

    def infer(self, a: Spec, b: Spec) -> Spec:
        shape = self.result_shape(a, b)
        for name, operand in zip(self.input_names, (a, b)):
            if name in self.output_names:  # gradients rely on the shape that it had
                expect_shape(f'To be overwritten in place, "{name}"', operand, shape)
        return Spec(shape, a.dtype)


class BinaryGradient(Broadcasting, abstract=True):
    outputs = "da db"

    def infer(self, dc: Spec, a: Spec, b: Spec, *c: Any, **_: Any) -> tuple[Spec, Spec]:
        for tensor in (dc, *c):
            expect_shape("The result and its gradient", tensor, self.result_shape(a, b))
        return a, b

    def summed(self, da: Array, db: Array, a: Array, b: Array) -> tuple[Array, Array]:
        """Gradients in the result's shape, summed over what each operand was repeated along."""
        return sum_to(da, a.shape), sum_to(db, self.aligned_shape(a, b)).reshape(b.shape)


def sum_to(array: Array, shape: Shape) -> Array:
    """The reverse of broadcasting `shape` to the array's."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != array.shape[axis])
    total: Array = wide_sum(array, axes).astype(array.dtype) if axes else array
    return total.reshape(shape)


class SumReduceLike(Broadcasting):
    """a, summed down to the shape of b, which lines up with it as under `broadcast=1`."""

    broadcast: bool = True

    def infer(self, a: Spec, b: Spec) -> Spec:
        self.lined_up(a, b)
        return a.with_shape(*b.shape)

    def run(self, a: Numbers, b: Array) -> Result:
        return sum_to(a, self.lined_up(a, b)).reshape(b.shape)
