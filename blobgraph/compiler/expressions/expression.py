"""Tensor expressions: what an operator computes, in terms of a few primitives."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from blobgraph.graph.spec import DType, Shape

_serials = itertools.count()


class Untraceable(Exception):
    """An operator's `run` has no expression. The message is a clause that says why."""


class Window(NamedTuple):
    """How a "view" indexes one axis of its operand: start + step * (its own index along `axis`)."""

    axis: int
    start: int = 0
    step: int = 1


@dataclass(eq=False, slots=True)
class Expression:
    """A tensor. Its `kind` says how it follows from its operands, and what `detail` holds.

    - "input": an input's position, or in a group its value.
    - "constant": one number. "table": a NumPy array.
    - "reshape": the same elements in the same order.
    - "view": a transposition, a slice or a broadcast, with a `Window` for each axis of the operand.
    - "concatenate": the operands joined along an axis.
    - "sum", "max", "min": a reduction over some axes, which stay as sizes of one.
    - "check": a condition that must hold everywhere.
    - Any other kind is a primitive, applied to each element of operands of this shape.
    """

    kind: str
    shape: Shape
    dtype: DType
    operands: tuple["Expression", ...] = ()
    detail: Any = None
    serial: int = field(default_factory=_serials.__next__)
    """An expression is younger than its operands, so sorting by this gives a topological order."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshaped(self, shape: Shape) -> "Expression":
        source = self.operands[0] if self.kind == "reshape" else self
        if shape == source.shape:
            return source
        return Expression("reshape", shape, self.dtype, (source,))

    def viewed(self, shape: Shape, windows: Sequence[Window]) -> "Expression":
        if all(w == (axis, 0, 1) for axis, w in enumerate(windows)) and shape == self.shape:
            return self
        return Expression("view", shape, self.dtype, (self,), tuple(windows))

    def broadcast(self, shape: Shape) -> "Expression":
        if shape == self.shape:
            return self
        added = len(shape) - len(self.shape)
        windows = [Window(added + axis, 0, int(size > 1)) for axis, size in enumerate(self.shape)]
        return self.viewed(shape, windows)

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> "Expression":
        windows = [Window(at) for at in range(len(self.shape))]
        windows[axis] = Window(axis, start, step)
        return self.viewed((*self.shape[:axis], count, *self.shape[axis + 1 :]), windows)

    def cast(self, dtype: DType) -> "Expression":
        if dtype == self.dtype:
            return self
        return Expression("cast", self.shape, dtype, (self,))


def reachable(roots: Iterable[Expression]) -> list[Expression]:
    """The roots and all that they are computed from, with operands before their users."""
    found = set(roots)
    waiting = list(found)
    while waiting:
        for operand in waiting.pop().operands:
            if operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda expression: expression.serial)
