"""Products of matrices."""

import math

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs, SumsOfProducts
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import as_matrix, expect_rank, expect_shape, expect_size
from blobgraph.ops.math.broadcasting import sum_to
from blobgraph.sizes import broadcast_shapes


class _Transposing(Operator):
    trans_a: bool = False
    trans_b: bool = False

    def gradient_products(self) -> list[tuple[str, str, str, dict[str, int]]]:
        """For each operand: its name, and the factors and flags of the product for its gradient."""
        ta, tb = self.trans_a, self.trans_b
        of_a = ("b", "dy", tb, True) if ta else ("dy", "b", False, not tb)
        of_b = ("dy", "a", True, ta) if tb else ("a", "dy", not ta, False)
        return [
            (name, left, right, {flag: 1 for flag, on in zip(("trans_a", "trans_b"), flips) if on})
            for name, (left, right, *flips) in (("a", of_a), ("b", of_b))
        ]

    def expect_fit(self, columns: int, rows: int) -> None:
        require(
            columns == rows,
            f"With trans_a={self.trans_a:d} and trans_b={self.trans_b:d}, a has {columns} "
            f"columns, but b has {rows} rows.",
        )


class MatMul(_Transposing):
    """a · b, after `trans_a` and `trans_b` have transposed them.

    The dimensions of a from `axis_a`, and of b from `axis_b`, count as one. Gradients use a third
    input, whose shape the result takes.
    """

    axis_a: int = 1
    axis_b: int = 1

    def products(self) -> SumsOfProducts:
        has_rows = not self.trans_a and len(self.input_names) == 2
        return SumsOfProducts(self, {0: (0, 1)}, sample_axes=(self.axis_a,) * has_rows)

    def sizes(self, a: Shaped, b: Shaped, like: Shaped | None) -> tuple[int, int, int]:
        """The product's rows, the number of terms in each of its sums, and its columns."""
        # A gradient's factors are a matrix and, marked by its axis argument, a forward operand.
        # Caffe2's gradients always state that axis as 1, so the matrix must tell the true one.
        free_a, free_b = (like is not None and f"axis_{n}" in self.arguments for n in "ab")
        if free_b and not free_a:
            rows, inner = _flipped(as_matrix(a, 1), self.trans_a)
            return rows, inner, _other_size(b, inner)
        if free_a and not free_b:
            inner, columns = _flipped(as_matrix(b, 1), self.trans_b)
            return _other_size(a, inner), inner, columns
        rows, inner = _flipped(as_matrix(a, self.axis_a, "axis_a"), self.trans_a)
        depth, columns = _flipped(as_matrix(b, self.axis_b, "axis_b"), self.trans_b)
        self.expect_fit(inner, depth)
        return rows, inner, columns

    def infer(self, a: Spec, b: Spec, like: Spec | None = None) -> Spec:
        rows, inner, columns = self.sizes(a, b, like)
        if like is not None and inner:
            expect_size("The third input", like, rows * columns)
        return a.with_shape(rows, columns) if like is None else like

    def flops(self, a: Spec, b: Spec, like: Spec | None = None) -> int:
        return 2 * math.prod(self.sizes(a, b, like))

    def run(self, a: Floats, b: Floats, like: Floats | None = None) -> Result:
        rows, inner, columns = self.sizes(a, b, like)
        shape = (rows, columns) if like is None else like.shape
        if inner == 0:
            return np.zeros(shape, a.dtype)
        left = a.reshape(inner, rows).T if self.trans_a else a.reshape(rows, inner)
        right = b.reshape(columns, inner).T if self.trans_b else b.reshape(inner, columns)
        return (left @ right).reshape(shape)

    def gradient(self, g: Backward) -> None:
        require(len(self.input_names) == 2, "With a third input, it has no gradient.")
        for name, left, right, flags in self.gradient_products():
            axis = {"axis_b" if left == "dy" else "axis_a": 1}
            wiring = f"{left} {right} {name}.shape -> d{name}"
            g.emit("MatMul", wiring, inherit=False, **flags, **axis)


def _flipped(pair: tuple[int, int], flip: bool) -> tuple[int, int]:
    return (pair[1], pair[0]) if flip else pair


def _other_size(tensor: Shaped, inner: int) -> int:
    other = tensor.size // max(inner, 1)
    require(other * inner == tensor.size, f"{Spec.of(tensor)} is no matrix with a side of {inner}.")
    return other


class _Batched(_Transposing):
    broadcast: bool = False
    scalar_dot: bool = False

    def stack_shapes(self, a: Shaped, b: Shaped) -> tuple[Shape, Shape]:
        """The shapes as stacks of matrices, where a vector is one matrix ready for the product."""
        expect_rank("a", a, 1)
        expect_rank("b", b, 1)
        require(
            self.broadcast or not self.definition.is_gradient_op or min(a.ndim, b.ndim) > 1,
            "A product with a vector has a gradient only with broadcast=1.",
        )
        return (
            a.shape if a.ndim > 1 else _flipped((1, a.size), self.trans_a),
            b.shape if b.ndim > 1 else _flipped((b.size, 1), self.trans_b),
        )

    def is_by_rows(self, axis: int, b: Spec) -> bool:
        """Whether the same matrix b multiplies each slice of a along this axis, from the end."""
        return b.ndim == 2 and self.broadcast and not self.trans_a and axis < -1

    def stacks(self, a: Array, b: Array) -> tuple[Array, Array]:
        left, right = (x.reshape(shape) for x, shape in zip((a, b), self.stack_shapes(a, b)))
        return _swapped(left, self.trans_a), _swapped(right, self.trans_b)

    def product_shape(self, a: Shaped, b: Shaped) -> Shape:
        """The shape of the result while it still is a stack of matrices."""
        left, right = self.stack_shapes(a, b)
        rows, inner = _flipped((left[-2], left[-1]), self.trans_a)
        depth, columns = _flipped((right[-2], right[-1]), self.trans_b)
        self.expect_fit(inner, depth)
        batches = f"The batch sizes {list(left[:-2])} and {list(right[:-2])}"
        may_differ = self.broadcast or min(a.ndim, b.ndim) == 1
        require(may_differ or left[:-2] == right[:-2], f"{batches} differ. Pass broadcast=1.")
        try:
            return (*broadcast_shapes(left[:-2], right[:-2]), rows, columns)
        except ValueError:
            raise Error(f"{batches} do not broadcast.") from None

    def product_flops(self, a: Shaped, b: Shaped) -> int:
        inner = self.stack_shapes(a, b)[0][-2 if self.trans_a else -1]
        return 2 * inner * math.prod(self.product_shape(a, b))

    def result_shape(self, a: Shaped, b: Shaped) -> Shape:
        *batch, rows, columns = self.product_shape(a, b)
        shape = (*batch, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1))
        return shape if shape or self.scalar_dot else (1,)


def _swapped(stack: Array, swap: bool = True) -> Array:
    return stack.swapaxes(-1, -2) if swap else stack


class BatchMatMul(_Batched):
    """a · b for each matrix in the last two dimensions, transposed by `trans_a` and `trans_b`.

    Vectors, and with `broadcast` unequal batch sizes, are taken as by NumPy's matmul. But the
    product of two vectors has the shape [1], unless `scalar_dot` is set.
    """

    def infer(self, a: Spec, b: Spec) -> Spec:
        return a.with_shape(*self.result_shape(a, b))

    def products(self) -> SumsOfProducts:
        return SumsOfProducts(self, {0: (0, 1)}, sample_axes=(-2 if self.trans_a else -1, -2))

    def sliced_with_result(self, axis: int, a: Spec, b: Spec) -> list[int]:
        return [0] if self.is_by_rows(axis, b) else []

    def flops(self, a: Spec, b: Spec) -> int:
        return self.product_flops(a, b)

    def run(self, a: Floats, b: Floats) -> Result:
        return np.matmul(*self.stacks(a, b)).reshape(self.result_shape(a, b))

    def gradient(self, g: Backward) -> None:
        if self.broadcast:
            g.emit("BatchMatMulGradient", "a b dy -> da db")
            return
        for name, left, right, flags in self.gradient_products():
            g.emit("BatchMatMul", f"{left} {right} -> d{name}", inherit=False, **flags)


class BatchMatMulGradient(_Batched):
    outputs = "da db"

    def infer(self, a: Spec, b: Spec, dy: Spec) -> Specs:
        expect_shape("dy", dy, self.result_shape(a, b))
        return a, b

    def products(self) -> SumsOfProducts:
        return SumsOfProducts(self, {0: (1, 2), 1: (0, 2)})

    def flops(self, a: Spec, b: Spec, dy: Spec) -> int:
        return 2 * self.product_flops(a, b)

    def sliced_with_result(self, axis: int, a: Spec, b: Spec, dy: Spec) -> list[int]:
        return [0, 2] if self.is_by_rows(axis, b) else []

    def run(self, a: Floats, b: Floats, dy: Floats) -> Arrays:
        left, right = self.stacks(a, b)
        dy = dy.reshape(self.product_shape(a, b))
        da, db = sum_to(dy @ _swapped(right), left.shape), sum_to(_swapped(left) @ dy, right.shape)
        da, db = _swapped(da, self.trans_a), _swapped(db, self.trans_b)
        return da.reshape(a.shape), db.reshape(b.shape)
