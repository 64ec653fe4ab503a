"""An embedding table that is stored as a product of three small cores, a tensor train.

Core `k` has the shape `[factor_i[k], ranks[k], factor_j[k], ranks[k + 1]]`. An index is read as
three digits, lowest first, and each digit picks a slice of its core.
"""

import math

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import INT64, Array, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.lengths import check_lengths
from blobgraph.ops.sparse.segments import reduce_runs


def _checked(cores: tuple[Spec, ...], lengths: Spec, count: int) -> list[Spec]:
    """The specs of the sums, of the two partial products, and of the digits."""
    expect_rank("The lengths", lengths, 1, 1)
    for core in cores:
        expect_rank("A core", core, 4, 4)
    require(
        [*(core.shape[1] for core in cores), 1] == [1, *(core.shape[3] for core in cores)],
        "Each core's last size must be the next one's second, and the outermost two must be 1.",
    )
    (j0, r1), (j1, r2), (j2, _) = (core.shape[2:] for core in cores)
    shapes = (lengths.size, j0 * j1 * j2), (count, j0, r1), (count, j0 * j1, r2)
    return [*(Spec(shape, cores[0].dtype) for shape in shapes), Spec((count, 3), INT64)]


def _slices(cores: Arrays, digits: Array) -> list[Array]:
    """For each index, a matrix from each core, with a row for each of its incoming ranks."""
    return [
        core[digit].reshape(len(digit), core.shape[1], core.shape[2] * core.shape[3])
        for core, digit in zip(cores, digits.T)
    ]


class TTSparseLengthsSum(Operator):
    """SparseLengthsSum of a table that is a tensor train. The other outputs serve the gradient.

    The arguments, if given, must agree with the cores' shapes.
    """

    outputs = "y first second digits"
    factor_i: tuple[int, ...] = ()
    factor_j: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    emb_size: int = 0
    gradient = via("TTSparseLengthsSumGradient", "a b c lengths first second digits dy -> da db dc")

    def infer(self, a: Spec, b: Spec, c: Spec, indices: Spec, lengths: Spec) -> Specs:
        expect_rank("The indices", indices, 1, 1)
        specs = _checked((a, b, c), lengths, indices.size)
        rows, ranks, widths, _ = zip(a.shape, b.shape, c.shape)
        sizes = {"factor_i": rows, "factor_j": widths, "ranks": (*ranks, 1)}
        for name, size in (*sizes.items(), ("emb_size", math.prod(widths))):
            given = getattr(self, name)
            require(not given or given == size, f"{name} is {given}, but the cores have {size}.")
        return specs

    def run(self, a: Floats, b: Floats, c: Floats, indices: Indices, lengths: Indices) -> Arrays:
        count, sizes = len(indices), (len(a), len(b), len(c))
        check_indices("The index", indices, math.prod(sizes))
        check_lengths(lengths, count, "indices")
        wide = indices.astype(INT64)
        digits = np.stack([wide // math.prod(sizes[:k]) % sizes[k] for k in range(3)], axis=1)
        _, middle, last = _slices((a, b, c), digits)
        first = a[digits[:, 0], 0]
        second = (first @ middle).reshape(count, a.shape[2] * b.shape[2], b.shape[3])
        rows = (second @ last).reshape(count, second.shape[1] * c.shape[2])
        return reduce_runs(np.add, rows, lengths), first, second, digits


class TTSparseLengthsSumGradient(Operator):
    outputs = "da db dc"

    def infer(
        self,
        a: Spec,
        b: Spec,
        c: Spec,
        lengths: Spec,
        first: Spec,
        second: Spec,
        digits: Spec,
        dy: Spec,
    ) -> Specs:
        expect_rank("The digits", digits, 2, 2)
        wanted = _checked((a, b, c), lengths, digits.shape[0])
        given = {"dy": dy, "first": first, "second": second, "digits": digits}
        for (role, spec), like in zip(given.items(), wanted):
            expect_shape(f"The input {role}", spec, like.shape)
        return a, b, c

    def run(
        self,
        a: Floats,
        b: Floats,
        c: Floats,
        lengths: Indices,
        first: Floats,
        second: Floats,
        digits: Indices,
        dy: Floats,
    ) -> Arrays:
        check_lengths(lengths, count := len(digits), "indices")
        for core, digit in zip((a, b, c), digits.T):
            check_indices("The digit", digit, len(core))
        _, middle, last = _slices((a, b, c), digits)
        d_rows = np.repeat(dy, lengths, axis=0).reshape(count, second.shape[1], last.shape[2])
        d_second = (d_rows @ last.swapaxes(1, 2)).reshape(count, first.shape[1], middle.shape[2])
        parts = (
            d_second @ middle.swapaxes(1, 2),
            first.swapaxes(1, 2) @ d_second,
            second.swapaxes(1, 2) @ d_rows,
        )
        totals = [np.zeros_like(core) for core in (a, b, c)]
        for total, digit, part in zip(totals, digits.T, parts):
            np.add.at(total, digit, part.reshape(count, *total.shape[1:]))
        return totals
