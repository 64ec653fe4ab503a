"""Comparisons and boolean algebra. No gradient flows through them."""

from typing import Annotated

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.schema import Alike, Elements, Flags
from blobgraph.graph.spec import BOOL, Array, Result, Spec
from blobgraph.ops.common import Elementwise
from blobgraph.ops.math.broadcasting import Binary

Bits = Annotated[Array, Elements("iub", "integers or booleans", "int32", alike=True)]


class _Predicate(Binary):
    def infer(self, a: Spec, b: Spec) -> Spec:
        return Spec(super().infer(a, b).shape, BOOL)

    gradient = no_gradient


class _Ordering(_Predicate):
    def infer(self, a: Spec, b: Spec) -> Spec:
        require(not a.dtype.hasobject, "Strings can be compared only with EQ and NE.")
        return super().infer(a, b)


class LT(_Ordering):
    """a < b, with broadcasting."""

    def run(self, a: Alike, b: Alike) -> Result:
        return a < self.aligned(a, b)


class LE(_Ordering):
    """a <= b, with broadcasting."""

    def run(self, a: Alike, b: Alike) -> Result:
        return a <= self.aligned(a, b)


class GT(_Ordering):
    """a > b, with broadcasting."""

    def run(self, a: Alike, b: Alike) -> Result:
        return a > self.aligned(a, b)


class GE(_Ordering):
    """a >= b, with broadcasting."""

    def run(self, a: Alike, b: Alike) -> Result:
        return a >= self.aligned(a, b)


class EQ(_Predicate):
    """a == b, with broadcasting."""

    def run(self, a: Alike, b: Alike) -> Result:
        return a == self.aligned(a, b)


class NE(_Predicate):
    """a != b, with broadcasting."""

    def run(self, a: Alike, b: Alike) -> Result:
        return a != self.aligned(a, b)


class And(_Predicate):
    """Whether a and b are both true, with broadcasting."""

    def run(self, a: Flags, b: Flags) -> Result:
        return a & self.aligned(a, b)


class Or(_Predicate):
    """Whether a or b is true, with broadcasting."""

    def run(self, a: Flags, b: Flags) -> Result:
        return a | self.aligned(a, b)


class Xor(_Predicate):
    """Whether just one of a and b is true, with broadcasting."""

    def run(self, a: Flags, b: Flags) -> Result:
        return a ^ self.aligned(a, b)


class _Bitwise(Binary):
    gradient = no_gradient


class BitwiseAnd(_Bitwise):
    """The bits that are set in both a and b, with broadcasting."""

    def run(self, a: Bits, b: Bits) -> Result:
        return a & self.aligned(a, b)


class BitwiseOr(_Bitwise):
    """The bits that are set in a or b, with broadcasting."""

    def run(self, a: Bits, b: Bits) -> Result:
        return a | self.aligned(a, b)


class BitwiseXor(_Bitwise):
    """The bits that are set in just one of a and b, with broadcasting."""

    def run(self, a: Bits, b: Bits) -> Result:
        return a ^ self.aligned(a, b)


class Not(Elementwise):
    """Whether x is false."""

    def run(self, x: Flags) -> Result:
        return np.logical_not(x)

    gradient = no_gradient
