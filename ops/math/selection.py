"""Choosing between two tensors, and finding or replacing what is not a number."""

import numpy as np

from blobgraph.autograd import Backward, no_gradient, via
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Alike, Flags, Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import Elementwise, expect_shape
from blobgraph.ops.math.broadcasting import common_shape, sum_to


class _Choosing(Operator):
    broadcast_on_rows: bool = False

    def check_condition(self, condition: Spec, x: Spec) -> None:
        if self.broadcast_on_rows:
            expect_shape("With one flag for each row, the condition", condition, x.shape[:1])
        else:
            expect_shape("Without broadcast_on_rows, the condition", condition, x.shape)

    def chosen(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        spread = condition.reshape(condition.shape + (1,) * (if_true.ndim - condition.ndim))
        return np.where(spread, if_true, if_false)


class Where(_Choosing):
    """a where the condition holds, else b. With `broadcast_on_rows`, it has a flag for each row."""

    def infer(self, condition: Spec, a: Spec, b: Spec) -> Spec:
        expect_shape("b, like a,", b, a.shape)
        self.check_condition(condition, a)
        return a

    def run(self, condition: Flags, a: Alike, b: Alike) -> Result:
        return self.chosen(condition, a, b)

    def gradient(self, g: Backward) -> None:
        by_rows = {"broadcast_on_rows": self.broadcast_on_rows}
        g.emit("WhereGradient", "condition dy -> da db", inherit=False, **by_rows)


class Conditional(Where):
    """Each row from a where its flag in the condition holds, else from b."""

    broadcast_on_rows: bool = True


class WhereGradient(_Choosing):
    outputs = "da db"

    def infer(self, condition: Spec, dy: Spec) -> Specs:
        self.check_condition(condition, dy)
        return dy, dy

    def run(self, condition: Flags, dy: Floats) -> Arrays:
        zeros = np.zeros_like(dy)
        return self.chosen(condition, dy, zeros), self.chosen(condition, zeros, dy)


class Select(Operator):
    """a where the condition holds, else b. All three broadcast as in NumPy."""

    follows_sizes = True

    def infer(self, condition: Spec, a: Spec, b: Spec) -> Spec:
        return a.with_shape(*common_shape(condition, a, b))

    def run(self, condition: Flags, a: Alike, b: Alike) -> Result:
        return np.where(condition, a, b)

    gradient = via("SelectGradient", "condition a.shape b.shape dy -> da db")


class SelectGradient(Operator):
    outputs = "da db"

    def infer(self, condition: Spec, a: Spec, b: Spec, dy: Spec) -> Specs:
        expect_shape("dy", dy, common_shape(condition, a, b))
        return a, b

    def run(self, condition: Flags, a: Floats, b: Floats, dy: Floats) -> Arrays:
        da, db = np.where(condition, dy, 0), np.where(condition, 0, dy)
        return sum_to(da, a.shape), sum_to(db, b.shape)


class IsNaN(Operator):
    """1 where x is NaN and 0 elsewhere, as uint8."""

    keeps_shape = True

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, np.dtype(np.uint8))

    def run(self, x: Floats) -> Result:
        return np.isnan(x)

    gradient = no_gradient


class ReplaceNaN(Elementwise):
    """x with `value` in place of each NaN."""

    value: float = 0.0

    def run(self, x: Floats) -> Result:
        return np.where(np.isnan(x), self.value, x)

    gradient = via("ReplaceNaNGradient", "x dy -> dx")


class ReplaceNaNGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return np.where(np.isnan(x), 0, dy)


class NanCheck(Operator):
    """A copy of x, or an error if it holds a NaN or an infinity. Its gradient is checked too.

    The error also shows any further inputs, to help find the cause.
    """

    is_pure = False
    keeps_shape = is_identity = True

    def infer(self, x: Spec, *context: Spec) -> Spec:
        others = set(self.input_names) - {self.input_names[0]}
        require(others.isdisjoint(self.output_names), "It may overwrite only its first input.")
        return x

    def run(self, x: Floats, *context: Array) -> Result:
        is_bad = ~np.isfinite(x)
        if not is_bad.any():
            return x
        first = np.argwhere(is_bad)[0].tolist()
        shown = [
            f' "{name}" is {np.array2string(array, threshold=8)}.'
            for name, array in zip(self.input_names[1:], context)
        ]
        raise Error(
            f'"{self.input_names[0]}" holds NaN or infinity in {is_bad.sum()} of its {x.size} '
            f"values; the first is {x[tuple(first)]}, at {first}." + "".join(shown)
        )

    gradient = via("NanCheck", "dy -> dx")
