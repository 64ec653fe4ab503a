"""The general kernels, or templates, that each device provides.

`rows` and `runs` check indices and lengths, and write only scratch memory. All other kernels
trust what those two give. So an operator that calls them first is refused before it changes a blob.
"""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.expression import Expression
from blobgraph.compiler.expressions.indexing import joined
from blobgraph.compiler.expressions.nests import Access, Kernel, Statement
from blobgraph.compiler.expressions.symbols import Symbol
from blobgraph.compiler.trace import Value
from blobgraph.graph.spec import INT64, Array, DType, Shape
from blobgraph.proto.dtypes import is_half, widened
from blobgraph.sizes import sizing


class Axis(NamedTuple):
    """A tensor, seen as [outer, length, inner] around one of its axes."""

    outer: int
    length: int
    inner: int

    @classmethod
    def of(cls, tensor: Value, axis: int = 0) -> "Axis":
        shape, axis = tensor.shape, axis % tensor.spec.ndim
        return cls(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


class Rows(NamedTuple):
    """Checked indices, as int64. Where a kernel allows it, -1 stands for no row."""

    numbers: Buffer
    length: int


class Bounds(NamedTuple):
    """Indices must lie from `lowest` up to `end`, and `wrap` is added to the negative ones."""

    lowest: int
    end: int
    wrap: int = 0
    must_ascend: bool = False

    @classmethod
    def from_either_end(cls, length: int) -> "Bounds":
        return cls(-length, length, length)


class Groups(NamedTuple):
    """Group g has the rows `members[starts[g]:starts[g + 1]]`, or without members that range."""

    number: int
    starts: Buffer
    members: Buffer | None
    total: int
    """The number of members of all groups."""


class Reduction(enum.IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2


class Factors(NamedTuple):
    """What `spread` multiplies row i of its result by, where that comes from group g."""

    weights: Buffer | None = None
    """weights[i]."""
    starts: Buffer | None = None
    """One over the size of group g."""
    data: Buffer | None = None
    maxima: Buffer | None = None
    """With these two, the result is zero wherever data[i] is not maxima[g]."""


class Rule(enum.IntEnum):
    """How to update a row. SCALE multiplies it by the rate, and ADD is plain gradient descent."""

    SCALE = 0
    ADD = 1
    MOMENTUM = 2
    NESTEROV = 3
    ADAGRAD = 4
    ADADELTA = 5
    ADAM = 6
    RADAM = 7


class Update(NamedTuple):
    """A step of an optimizer. Its rule says which of the fields count."""

    rule: Rule
    table: Buffer
    gradient: Buffer
    rate: Buffer
    first: Buffer | None = None
    """The velocity, Adam's first moment, or Adadelta's moment of the steps."""
    second: Buffer | None = None
    """The moment of the squared gradient. It becomes `keep` * second + `gain` * square."""
    steps: Buffer | None = None
    """Gets the step for each index. It may be the gradient's buffer."""
    iteration: Buffer | None = None
    is_row_wise: bool = False
    """Whether `second` has one number for each row."""
    momentum: float = 0
    keep: float = 1
    gain: float = 1
    epsilon: float = 0
    weight_decay: float = 0


def is_index(number: Any, end: Any) -> Any:
    """A condition for `check`, where floats stand for indices."""
    return (number == np.floor(number)) & (number >= 0) & (number < end)


def _traced(
    function: Callable[..., Any], shape: Shape, sources: tuple[View, ...]
) -> tuple[Expression, list[Access]]:
    inputs = (Expression("input", (), s.buffer.dtype, detail=at) for at, s in enumerate(sources))
    loads = [Access(buffer, joined(zip(shape[::-1], steps[::-1]))) for buffer, steps in sources]
    return function(*(Symbol(x.cast(widened(x.dtype))) for x in inputs)).expression, loads


@sizing
def _counting(count: int) -> Array:
    return np.arange(count, dtype=INT64)


class Bins(NamedTuple):
    """A grid of boxes of cells for each region of some maps. All buffers hold int32."""

    regions: int
    down: int
    across: int
    images: Buffer
    rows: Buffer
    """[2, regions, down]: where each bin starts, and then where it ends. It may be empty."""
    columns: Buffer


class Maps(NamedTuple):
    images: int
    channels: int
    height: int
    width: int


class Templates(ABC):
    """Adds launches to a builder. The order of every sum follows from the indices alone."""

    def __init__(self, b: Builder) -> None:
        self.b = b

    def integers(self, count: int) -> Buffer:
        return self.b.scratch(count, INT64)

    def rows(self, indices: Value, bounds: Bounds, along: Axis | None = None) -> Rows:
        """Check the indices.

        With `along`, they lie as that axis says, and each is for its own line of a tensor
        [outer, bounds.end, inner]. The rows then count that tensor's elements.
        """
        rows = Rows(self.integers(indices.size), indices.size)
        self.resolve(self.b.read(indices), along or Axis(1, indices.size, 1), bounds, rows.numbers)
        return rows

    def runs(self, lengths: Value, total: int, members: Rows | None = None) -> Groups:
        """Check the lengths, which must add up to `total`."""
        starts = self.integers(lengths.size + 1)
        self.scan(self.b.read(lengths), lengths.size, total, starts)
        return Groups(lengths.size, starts, members.numbers if members else None, total)

    def compute(
        self, function: Callable[..., Any], shape: Shape, *sources: View, y: Buffer | None = None
    ) -> Buffer:
        """Apply NumPy code to each element of views of this shape. y is dense, or else scratch."""
        element, loads = _traced(function, shape, sources)
        y = y or self.b.scratch(math.prod(shape), element.dtype)
        target = Access(y, joined([(math.prod(shape), 1)]))
        self.b.generate(Kernel(Statement.of(element.cast(y.dtype), loads, target)).nest())
        return y

    def cast(self, x: Buffer, count: int, dtype: DType) -> Buffer:
        if x.dtype == dtype:
            return x
        return self.compute(np.positive, (count,), View(x, (1,)), y=self.b.scratch(count, dtype))

    def in_order(self, count: int) -> Rows:
        """The rows from 0 up to `count`."""
        return Rows(self.b.table(_counting(count)), count)

    def gathered(self, table: Buffer, axis: Axis, rows: Rows) -> Buffer:
        """`table[rows]` in scratch memory, as float32 if the table is of a half type."""
        count = rows.length * axis.inner
        self.gather(table, axis, rows, picked := self.b.scratch(count, table.dtype))
        return self.cast(picked, count, widened(table.dtype))

    def in_float32(self, table: Value, rows: Rows) -> tuple[Buffer, Axis, Rows]:
        """A float32 table that has these rows, and where they are in it."""
        buffer, axis = self.b.read(table), Axis.of(table)
        if not is_half(buffer.dtype):
            return buffer, axis, rows
        picked = self.gathered(buffer, axis, rows)
        return picked, axis._replace(length=rows.length), self.in_order(rows.length)

    def reducible(self, table: Value, rows: Rows) -> tuple[Buffer, Axis, Rows]:
        """The same for `reduce`, which on some devices takes a half type as it is."""
        return self.in_float32(table, rows)

    def put(self, x: Buffer, width: int, rows: Rows, table: Buffer) -> None:
        """`assign`, with x cast to the table's dtype."""
        self.assign(self.cast(x, rows.length * width, table.dtype), width, rows, table)

    def check(self, condition: Callable[..., Any], shape: Shape, *sources: View) -> None:
        """Refuse the input unless this holds for each element."""
        self.b.generate(Kernel(Statement.of(*_traced(condition, shape, sources), None)).nest())

    @abstractmethod
    def resolve(self, indices: Buffer, along: Axis, bounds: Bounds, rows: Buffer) -> None:
        """The kernel of `rows`, for int32 or int64."""

    @abstractmethod
    def scan(self, lengths: Buffer, count: int, total: int, starts: Buffer) -> None:
        """The kernel of `runs`, for int32, int64 or bool."""

    @abstractmethod
    def owners(self, groups: Groups, places: int = 0) -> Rows:
        """The number of each member's group.

        If each group has a number of `places`, it is the member's place among all of them instead,
        or -1 if its group has no room for it.
        """

    @abstractmethod
    def group(self, rows: Rows, number: int) -> Groups:
        """For each of `number` rows, the positions in `rows` that name it, in ascending order."""

    @abstractmethod
    def clear(self, y: Buffer, count: int) -> None:
        """Fill y with float32 zeros."""

    @abstractmethod
    def gather(self, x: Buffer, axis: Axis, rows: Rows, y: Buffer) -> None:
        """y[:, i] = x[:, rows[i]], for any dtype."""

    @abstractmethod
    def assign(self, x: Buffer, width: int, rows: Rows, y: Buffer) -> None:
        """y[rows[i]] = x[i] in turn, for any dtype. It skips the row -1."""

    @abstractmethod
    def reduce(
        self,
        x: Buffer,
        axis: Axis,
        groups: Groups,
        y: Buffer,
        how: Reduction = Reduction.SUM,
        weights: Buffer | None = None,
    ) -> None:
        """y[:, g] comes from the rows of x in group g, or is zero. A sum may weigh each member."""

    @abstractmethod
    def spread(self, dy: Buffer, width: int, owners: Rows, factors: Factors, dx: Buffer) -> None:
        """dx[i] = dy[owners[i]], times the factors."""

    @abstractmethod
    def dots(self, x: Buffer, rows: Rows, other: Buffer, its: Rows, width: int, y: Buffer) -> None:
        """y[i] is the dot product of x[rows[i]] and other[its[i]]."""

    @abstractmethod
    def top(self, x: Buffer, axis: Axis, sign: int, k: int, indices: Buffer) -> None:
        """Where the k greatest of `sign` * x lie along the axis, and then -1 if it is too short.

        A NaN counts as the greatest. Of equal values, the earlier comes first.
        """

    @abstractmethod
    def take(
        self, x: Buffer, axis: Axis, k: int, indices: Buffer, values: Buffer, flat: Buffer | None
    ) -> None:
        """The values at the indices that `top` gave, or 0, and their places in x, or -1."""

    @abstractmethod
    def update(self, rows: Rows, width: int, *updates: Update) -> None:
        """Apply each update to the rows. A repeated row is updated in turn."""

    @abstractmethod
    def bin_maxima(self, x: Buffer, maps: Maps, bins: Bins, y: Buffer, cells: Buffer) -> None:
        """Each bin's maxima, or 0, and as floats the first cells that hold them, or -1.

        All three have their channels last.
        """

    @abstractmethod
    def bin_means(self, x: Buffer, maps: Maps, bins: Bins, y: Buffer) -> None:
        """y[r, c] is the mean of channel c in the bin c, modulo their number, of region r, or 0."""

    @abstractmethod
    def spread_bin_means(self, dy: Buffer, maps: Maps, bins: Bins, dx: Buffer) -> None:
        """The gradient of `bin_means`."""
