"""One element of an expression, as a term whose loads are indexed by loop counters."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from blobgraph.backends.interface import Layout, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.expression import Expression
from blobgraph.compiler.expressions.indexing import (
    Counter,
    Index,
    Linear,
    joined,
    position,
    unravel,
)
from blobgraph.compiler.expressions.nests import Access, Statement, Term
from blobgraph.compiler.trace import Value
from blobgraph.graph.spec import dense_strides

_At: TypeAlias = tuple[Expression, Index]


class Memories(Protocol):
    """What knows where expressions are stored; see `Schedule`."""

    b: Builder

    def memory_of(self, expression: Expression) -> tuple[View, Value | None] | None: ...
    def in_plain_order(self, expression: Expression) -> View: ...


class Load(NamedTuple):
    view: View
    index: Index  # type: ignore[assignment]
    value: Value | None = None
    """Set if the builder can give it in another layout too."""

    def strides(self) -> dict[Counter, int]:
        return position(self.index, self.view.strides).factors()

    def access(self, loops: Sequence[Counter]) -> Access:
        place = position(self.index, self.view.strides)
        strides = place.factors()
        runs = joined((counter.extent, strides.get(counter, 0)) for counter in reversed(loops))
        return Access(self.view.buffer + place.offset, runs)


class Element:
    """The expression at `index`, which has a counter for each axis."""

    def __init__(self, memories: Memories, expression: Expression) -> None:
        self._memories, self._size = memories, expression.size
        self.index = tuple(map(Linear.counting, expression.shape))
        self.loads: list[Load] = []
        self.terms: list[Term] = []
        """With operands before their users, so that the last one is the element."""
        done: dict[_At, Term] = {}
        waiting: list[tuple[_At, list[_At] | None]] = [((expression, self.index), None)]
        while waiting:
            at, operands = waiting.pop()
            if operands is not None:
                done[at] = self._combine(at[0], [done[operand] for operand in operands])
            elif at not in done:
                if isinstance(found := self._look_into(*at), Term):
                    done[at] = found
                else:
                    waiting += [(at, found), *((operand, None) for operand in reversed(found))]

    @property
    def term(self) -> Term:
        return self.terms[-1]

    def _look_into(self, expression: Expression, index: Index) -> Term | list[_At]:
        """A constant or a load; or else the elements that this one follows from."""
        if expression.kind == "constant":
            self.terms.append(Term("constant", expression.dtype, detail=expression))
            return self.term
        if memory := self._memories.memory_of(expression):
            return self._load(Load(memory[0], index, memory[1]))
        source = expression.operands[0]
        if expression.kind == "view":
            return [(source, tuple(index[a].mapped(*line) for a, *line in expression.detail))]
        if expression.kind == "reshape":
            flat = position(index, dense_strides(expression.shape))
            if (unravelled := unravel(flat, source.shape)) is not None:
                return [(source, unravelled)]
            buffer, _ = self._memories.in_plain_order(source)
            return self._load(Load(View(buffer, (1,)), (flat,)))
        return [(operand, index) for operand in expression.operands]

    def _combine(self, expression: Expression, operands: list[Term]) -> Term:
        if expression.kind in ("view", "reshape"):
            return operands[0]
        self.terms.append(Term(expression.kind, expression.dtype, tuple(operands)))
        return self.term

    def _load(self, load: Load) -> Term:
        self.loads.append(load)
        self.terms.append(Term("load", load.view.buffer.dtype, detail=len(self.loads) - 1))
        return self.term

    def _counters(self) -> list[Counter]:
        return [counter for index in self.index for counter in index.factors()]

    def leader(self) -> Load | None:
        """The load whose order in memory the loops follow. It reads something new each time."""
        large = (load for load in self.loads if load.view.buffer.storage.nbytes >= self._size)
        whole = [load for load in large if len(load.strides()) == len(self._counters())]
        permuted = (load for load in whole if load.view.is_channels_last)
        return next(permuted, whole[0] if whole else None)

    def rank(self) -> tuple[bool, int]:
        """Of the parts of a concatenation, the one with the highest rank decides the layout."""
        leader = self.leader()
        return leader is not None and leader.view.is_channels_last, self._size

    def loops(self, target: Linear | None = None) -> list[Counter]:
        """The counters from the slowest to the fastest, in the target's order or the leader's."""
        leader = None if target else self.leader()
        strides = target.factors() if target else leader.strides() if leader else {}
        return sorted(self._counters(), key=lambda counter: -abs(strides.get(counter, 0)))

    def convert_loads(self, loops: Sequence[Counter]) -> None:
        """Read values in a layout in which the fastest loop goes straight through memory."""
        for at, load in enumerate(self.loads):
            if not (loops and load.value) or load.strides().get(loops[-1], 0) in (0, 1):
                continue
            if math.prod(counter.extent for counter in load.strides()) < load.value.size:
                continue  # converting all of it would cost more than picking out this part
            for layout in Layout:
                strides = layout.strides(load.value.spec)
                if position(load.index, strides).factors()[loops[-1]] == 1:
                    buffer = self._memories.b.read(load.value, layout)
                    self.loads[at] = load._replace(view=View(buffer, strides))
                    break

    def as_view(self) -> View | None:
        """Where the expression already lies, if it only rearranges what is stored."""
        if self.term.name != "load":
            return None
        load = self.loads[self.term.detail]
        accesses = [load.access(list(index.factors())) for index in self.index]
        if any(len(access.runs) > 1 for access in accesses):
            return None
        strides = tuple(access.runs[0][1] if access.runs else 0 for access in accesses)
        return View(load.access(()).buffer, strides)

    def statement(self, action: str, loops: Sequence[Counter], target: Load | None) -> Statement:
        loads, size = (
            [load.access(loops) for load in self.loads],
            math.prod(c.extent for c in loops),
        )
        return Statement(action, self.terms, loads, target and target.access(loops), size)
