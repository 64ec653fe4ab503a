"""Exact products of 8-bit integers. Scales, biases and rounding are operators of their own."""

import math
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Elements
from blobgraph.graph.spec import FLOAT64, INT32, INT64, Array, DType, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.ops.nn.convolution import _Convolving, _Transposed
from blobgraph.sizes import broadcast_shapes

Bytes = Annotated[Array, Elements("iu", "uint8 or int8", "uint8")]


def largest_factor(role: str, factor: Spec, zero: Spec | None) -> int:
    """Check a factor's dtypes, and give the greatest distance from its zero point."""
    require(factor.dtype.itemsize == 1, f"{role} must hold uint8 or int8, but is {factor}.")
    if zero is None:
        return 128 if factor.dtype == np.int8 else 255
    require(zero.dtype == factor.dtype, f"{role}_zero must be {factor.dtype}, like {role}.")
    return 255


def in_int32(sums: Array) -> Array:
    fit = (sums >= np.iinfo(INT32).min) & (sums <= np.iinfo(INT32).max)
    require(fit.all(), "A sum does not fit into int32. With widens=1, it is given in int64.")
    return sums.astype(INT32)


class Depth(NamedTuple):
    """The axis that a product sums over, along which it can be cut."""

    size: int
    axes: tuple[int, int]
    """Where it lies in each factor."""
    groups: tuple[int, int] = 1, 1
    """How many times it repeats there."""
    cells: int = 1
    """The terms that each of its indices adds to a sum."""


class Spread(NamedTuple):
    """How several zero points lie over their factor."""

    axis: int
    """From the end."""
    groups: int = 1
    """The first axis has this many parts, each with zero points of its own."""


def centred(factor: Array, zero: Array | None, spread: Spread, dtype: DType) -> Array:
    """A factor less its zero points, as floats."""
    wide = factor.astype(dtype)
    if zero is None or zero.size == 1:
        return wide if zero is None else wide - zero.astype(dtype).reshape(())
    if spread.groups > 1:
        wide = wide.reshape(spread.groups, -1, *factor.shape[1:])
    batch = (spread.groups,) if spread.groups > 1 else zero.shape[:-2]
    shape = [*batch, *[1] * (wide.ndim - len(batch))]
    shape[spread.axis] = -1
    distances: Array = wide - zero.astype(dtype).reshape(shape)
    return distances.reshape(factor.shape)


class IntegerProduct(Operator, abstract=True):
    """Its inputs are two factors, and then their optional zero points."""

    widens: bool = False

    roles: ClassVar[str]
    """The names of the two factors."""
    gradient = no_gradient

    def depth(self, left: Shaped, right: Shaped) -> Depth:
        raise NotImplementedError

    def safe_depth(self, left: Spec, right: Spec, *zeros: Spec | None) -> int:
        """The greatest size of the depth at which no sum can overflow int32."""
        largest = map(largest_factor, self.roles, (left, right), (*zeros, None, None))
        terms, cells = np.iinfo(INT32).max // math.prod(largest), self.depth(left, right).cells
        require(cells <= terms, f"The kernel has {cells} cells, but may have only {terms}.")
        return terms // max(cells, 1)

    def sum_type(self, left: Spec, right: Spec, *zeros: Spec | None) -> DType:
        is_long = self.depth(left, right).size > self.safe_depth(left, right, *zeros)
        return INT64 if self.widens and is_long else INT32

    def as_result(self, sums: Array, *inputs: Array | None) -> Array:
        dtype = self.sum_type(*(Spec.of(x) for x in inputs if x is not None))
        return sums.astype(INT64) if dtype == INT64 else in_int32(sums)

    def spreads(self, rank: int) -> tuple[Spread, Spread]:
        """Of each factor's zero points, where the second factor has this rank."""
        raise NotImplementedError

    def factors(self, left: Array, right: Array, *zeros: Array | None) -> list[Array]:
        """Less their zero points, in float64. Its sums are exact, and faster than NumPy's ints."""
        triples = zip((left, right), zeros, self.spreads(right.ndim))
        return [centred(*triple, FLOAT64) for triple in triples]


class _IntegerConvolving(IntegerProduct, _Convolving):
    roles = "xw"

    def infer(
        self, x: Spec, w: Spec, x_zero: Spec | None = None, w_zero: Spec | None = None
    ) -> Spec:
        y = self.result(x, w)
        channels = self.split_shape(y)[1]
        expect_size("x_zero", x_zero, 1)
        require(
            w_zero is None or w_zero.size == 1 or w_zero.shape == (channels,),
            f"w_zero must hold one value, or one for each of the {channels} output channels.",
        )
        return Spec(y.shape, self.sum_type(x, w, x_zero, w_zero))

    def flops(self, x: Spec, w: Spec, *zeros: Spec) -> int:
        return self.convolution(x, w).flops


class ConvInteger(_IntegerConvolving):
    """Conv of x - x_zero with w - w_zero, exactly, in int32. The padding counts as x_zero.

    x and w each hold uint8 or int8, and a zero point has the dtype of its tensor. w_zero holds one
    value, or one for each output channel. For sums beyond int32, see MatMulInteger.
    """

    def depth(self, left: Shaped, right: Shaped) -> Depth:
        conv, axis = self.convolution(left, right), self.channel_axis
        return Depth(conv.inputs, (axis, axis), (self.group, 1), conv.window.cells)

    def spreads(self, rank: int) -> tuple[Spread, Spread]:
        return Spread(-1), Spread(-rank)

    def run(
        self, x: Bytes, w: Bytes, x_zero: Bytes | None = None, w_zero: Bytes | None = None
    ) -> Result:
        image, filters = map(self.channels_last, self.factors(x, w, x_zero, w_zero))
        sums = self.convolution(x, w).forward(image, filters)
        return self.as_result(self.in_order(sums), x, w, x_zero, w_zero)


class ConvTransposeInteger(_Transposed, _IntegerConvolving):
    """ConvTranspose of x - x_zero with w - w_zero, exactly, in int32. See ConvInteger."""

    def depth(self, left: Shaped, right: Shaped) -> Depth:
        back = self.convolution(left, right)
        return Depth(back.outputs, (self.channel_axis, 0), (self.group,) * 2, back.window.cells)

    def spreads(self, rank: int) -> tuple[Spread, Spread]:
        return Spread(-1), Spread(1 - rank if self.order == "NCHW" else -1, self.group)

    def run(
        self, x: Bytes, w: Bytes, x_zero: Bytes | None = None, w_zero: Bytes | None = None
    ) -> Result:
        image, filters = map(self.channels_last, self.factors(x, w, x_zero, w_zero))
        sums = self.convolution(x, w).input_gradient(filters, image)
        return self.as_result(self.in_order(sums), x, w, x_zero, w_zero)


class MatMulInteger(IntegerProduct):
    """(a - a_zero) · (b - b_zero), exactly, in int32, with the shapes of NumPy's matmul.

    a and b each hold uint8 or int8, and a zero point has the dtype of its tensor. `trans_b`
    transposes b's matrices. a_zero holds one value, or one for each row of the result: as a vector,
    or in the shape [..., rows, 1]. So does b_zero for the columns, as a vector or in the shape
    [..., 1, columns].

    A sum that does not fit into int32 is an error. With `widens`, the result is int64 if the sums
    have so many terms that this could happen, which takes more than 33,025.
    """

    trans_b: bool = False

    roles = "ab"

    def depth(self, left: Shaped, right: Shaped) -> Depth:
        return Depth(left.shape[-1], (-1, -1 if self.trans_b or right.ndim == 1 else -2))

    def spreads(self, rank: int) -> tuple[Spread, Spread]:
        return Spread(-2), Spread(-2 if self.trans_b else -1)

    def stack_shapes(self, a: Shaped, b: Shaped) -> tuple[Shape, Shape]:
        """The shapes of the factors as [..., rows, depth] and [..., depth, columns]."""
        expect_rank("a", a, 1)
        expect_rank("b", b, 1)
        left = a.shape if a.ndim > 1 else (1, a.size)
        if b.ndim == 1:
            return left, (b.size, 1)
        return left, (*b.shape[:-2], b.shape[-1], b.shape[-2]) if self.trans_b else b.shape

    def infer(
        self, a: Spec, b: Spec, a_zero: Spec | None = None, b_zero: Spec | None = None
    ) -> Spec:
        (*a_batch, rows, depth), (*b_batch, b_depth, columns) = self.stack_shapes(a, b)
        require(
            depth == b_depth,
            f"With trans_b={self.trans_b:d}, a has {depth} columns, but b has {b_depth} rows.",
        )
        for role, zero, vector, stack in (
            ("a_zero", a_zero, rows, (*a_batch, rows, 1)),
            ("b_zero", b_zero, columns, (*b_batch, 1, columns)),
        ):
            require(
                zero is None or zero.size == 1 or zero.shape in ((vector,), stack[-2:], stack),
                f"{role} must hold one value, or have the shape [{vector}] or {list(stack)}.",
            )
        try:
            batch = broadcast_shapes(tuple(a_batch), tuple(b_batch))
        except ValueError:
            raise Error(f"The batch sizes {a_batch} and {b_batch} do not broadcast.") from None
        shape = *batch, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)
        return Spec(shape, self.sum_type(a, b, a_zero, b_zero))

    def flops(self, a: Spec, b: Spec, *zeros: Spec) -> int:
        return 2 * a.shape[-1] * math.prod(self.infer(a, b, *zeros).shape)

    def run(
        self, a: Bytes, b: Bytes, a_zero: Bytes | None = None, b_zero: Bytes | None = None
    ) -> Result:
        left, right = self.factors(a, b, a_zero, b_zero)
        right = right.swapaxes(-1, -2) if self.trans_b and b.ndim > 1 else right
        return self.as_result(np.asarray(left @ right), a, b, a_zero, b_zero)
