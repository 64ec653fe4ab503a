"""Zero points, as kernels take them.

Kernels see every byte as a number from 0 to 255. Flipping the top bit of an int8 adds 128 to it and
to its zero point alike, which changes no difference between them.
"""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import Raw, is_given
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.sizes import is_variable

TOP_BIT = 0x80


class ZeroPoints(NamedTuple):
    values: Raw
    size: int
    """They repeat after this many."""
    fixed: int
    """The one for all, if there are no `values`."""
    flip: int
    """The bits to flip in each of them, and in each byte of their tensor."""


@inline
def zero_at(zeros: ZeroPoints, index: int) -> int:
    zero = zeros.values[index % zeros.size] if is_given(zeros.values) else zeros.fixed
    return zero ^ zeros.flip


def flip_of(value: Value) -> int:
    return TOP_BIT if value.spec.dtype.kind == "i" else 0


class Factor(NamedTuple):
    """A tensor of bytes and its zero points: one that is known when compiling, or a tensor."""

    value: Value
    zeros: Value | int

    @property
    def sources(self) -> list[Value]:
        return [each for each in self if isinstance(each, Value)]

    def zero_points(self, b: Builder) -> tuple[Any, ...]:
        """The argument for `ZeroPoints`."""
        if isinstance(self.zeros, Value):
            return b.read(self.zeros), self.zeros.size, 0, flip_of(self.value)
        return None, 1, self.zeros & 0xFF, flip_of(self.value)


def factors_of(node: Node[Any]) -> tuple[Factor, Factor]:
    """Of an integer product, whose inputs are two tensors and then their optional zero points."""
    left, right, *zeros = node.inputs
    left_zeros, right_zeros, *_ = *map(_if_known, zeros), 0, 0
    return Factor(left, left_zeros), Factor(right, right_zeros)


def _if_known(zeros: Value) -> Value | int:
    """A Constant is written in each run, so as a tensor it would keep weights from prepacking."""
    known = zeros.spec.known
    return known[0] if known and not is_variable(known) and len({*known}) == 1 else zeros
