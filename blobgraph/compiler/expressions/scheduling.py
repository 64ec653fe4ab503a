"""Deciding which of a fused group's results are stored, and making a statement of each."""

import math
from collections import Counter as Tally
from collections.abc import Iterable, Sequence

from blobgraph.backends.interface import Layout, Storage, View
from blobgraph.backends.loops import PRIMITIVES, REDUCTIONS, TRANSCENDENTALS
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.chunks import first_chunk, in_chunks
from blobgraph.compiler.expressions.elements import Element, Load
from blobgraph.compiler.expressions.expression import Expression, reachable
from blobgraph.compiler.expressions.indexing import Counter, Index, Linear, position
from blobgraph.compiler.expressions.nests import Statement
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Shape, dense_strides

_MOST_TERMS = 64  # in one statement


def _joined(nodes: Sequence[Node[Operator]]) -> tuple[dict[Value, Expression], list[Expression]]:
    """The nodes' formulas as one graph, whose inputs are values. Returns its values and checks."""
    defined: dict[Value, Expression] = {}
    checks = []
    for node in nodes:
        assert node.formula is not None
        copies: dict[Expression, Expression] = {}
        for e in node.formula.expressions:
            if e.kind == "input":
                value = node.inputs[e.detail]
                copies[e] = defined.setdefault(
                    value, Expression(e.kind, e.shape, e.dtype, (), value)
                )
            else:
                operands = tuple(copies[operand] for operand in e.operands)
                copies[e] = Expression(e.kind, e.shape, e.dtype, operands, e.detail)
        defined |= {node.outputs[at]: copies[e] for at, e in node.formula.results.items()}
        checks += [copies[check] for check in node.formula.checks]
    return defined, checks


class Schedule:
    """The statements that compute the `outputs`, in order. Without outputs, those of the checks."""

    def __init__(
        self, b: Builder, nodes: Sequence[Node[Operator]], outputs: Sequence[Value] | None
    ) -> None:
        self.b = b
        self.statements: list[Statement] = []
        self.temporaries: set[Storage] = set()
        """The storages that nothing but these statements uses."""
        self._stored: dict[Expression, View] = {}
        defined, checks = _joined(nodes)
        wanted: dict[Expression, list[Value]] = {check: [] for check in checks if outputs is None}
        for value in outputs or ():
            wanted.setdefault(defined[value], []).append(value)
        expressions = reachable(wanted)
        shared = self._worth_storing(expressions, wanted.keys())
        for expression in expressions:
            for value in wanted.get(expression, ()):
                self._define(expression, value)
            if expression.kind == "check":
                element = Element(self, expression.operands[0])
                self._state("check", element, element.loops(), None)
            elif expression in shared and expression not in wanted:
                self._define(expression)

    def _worth_storing(
        self, expressions: Sequence[Expression], outputs: Iterable[Expression]
    ) -> set[Expression]:
        """What cannot be computed where it is used, or would be computed too often there."""
        uses = Tally(operand for e in expressions for operand in set(e.operands))
        repeated = {
            e.operands[0] for e in expressions if e.kind == "view" and e.size > e.operands[0].size
        }
        stored, terms, costs = set(outputs), dict[Expression, int](), dict[Expression, int]()
        for expression in expressions:
            kind, inlined = expression.kind, [o for o in expression.operands if o not in stored]
            terms[expression] = (kind in PRIMITIVES) + sum(terms[operand] for operand in inlined)
            costs[expression] = (kind in TRANSCENDENTALS) + sum(costs[o] for o in inlined)
            is_repeated = (expression in repeated and terms[expression]) or (
                uses[expression] > 1 and costs[expression]
            )
            if (
                kind in (*REDUCTIONS, "concatenate")
                or terms[expression] > _MOST_TERMS
                or (is_repeated and expression.size > 1)
            ):
                stored.add(expression)
        return stored

    def memory_of(self, expression: Expression) -> tuple[View, Value | None] | None:
        """Where it lies if it is stored, and its value if that comes from outside the group."""
        if expression.kind == "input":
            return self.b.view(expression.detail), expression.detail
        if expression.kind == "table" and expression not in self._stored:
            table = self.b.table(expression.detail)
            self._stored[expression] = View(table, dense_strides(expression.shape))
        return (self._stored[expression], None) if expression in self._stored else None

    def in_plain_order(self, expression: Expression) -> View:
        """Store it densely, for a reader whose loops do not fit its axes."""
        plain = dense_strides(expression.shape)
        if expression.kind == "input":
            return View(self.b.read(expression.detail), plain)
        element, target = Element(self, expression), self._temporary(expression, plain)
        self._state("store", element, element.loops(), (target, element.index))
        return target

    def _temporary(self, expression: Expression, strides: Shape) -> View:
        buffer = self.b.scratch(expression.size, expression.dtype)
        self.temporaries.add(buffer.storage)
        return View(buffer, strides)

    def _define(self, expression: Expression, value: Value | None = None) -> None:
        """Store the expression: as this value, or else in a temporary."""
        action, parts = self._parts(expression)
        elements = [element for element, _ in parts]
        may_be_view = value and action == "store" and len(parts) == 1 and not self.b.is_kept(value)
        if value and may_be_view and self._define_as_view(value, elements[0]):
            return
        largest, index = max(parts, key=lambda part: part[0].rank())
        order = _axis_order(index, largest.loops())
        if value is None:
            target = self._temporary(expression, dense_strides(expression.shape, order))
        else:
            layout = self._layout_for(value, order, largest)
            if may_be_view:
                largest.convert_loads(largest.loops(position(index, layout.strides(value.spec))))
                if self._define_as_view(value, largest):
                    return
            target = self.b.write_view(value, layout)
        for element, index in parts:
            loops = element.loops(position(index, target.strides) if action == "store" else None)
            element.convert_loads(loops)
            self._state(action, element, loops, (target, index))
        self._stored.setdefault(expression, target)

    def _parts(self, expression: Expression) -> tuple[str, list[tuple[Element, Index]]]:
        """What to do, and with which elements; each comes with the index of its result."""
        is_new = expression not in self._stored
        if is_new and expression.kind in REDUCTIONS:
            element = Element(self, expression.operands[0])
            kept = (
                Linear() if at in expression.detail else i for at, i in enumerate(element.index)
            )
            return expression.kind, [(element, tuple(kept))]
        if is_new and expression.kind == "concatenate":
            axis, start, parts = expression.detail, 0, []
            for operand in expression.operands:
                element = Element(self, operand)
                index = list(element.index)
                index[axis], start = index[axis].mapped(start, 1), start + operand.shape[axis]
                parts.append((element, tuple(index)))
            return "store", parts
        element = Element(self, expression)
        return "store", [(element, element.index)]

    def _define_as_view(self, value: Value, element: Element) -> bool:
        if view := element.as_view():
            self.b.define_view(value, view)
            self.temporaries.discard(view.buffer.storage)
        return view is not None

    def _layout_for(self, value: Value, order: Sequence[int], element: Element) -> Layout:
        """Channels last, if the channels are what the loops go through fastest."""
        if element.leader() is None:
            return self.b.usual_layout(value.shape)
        moving = [axis for axis in order if value.shape[axis] > 1]
        return Layout.CHANNELS_LAST if moving[-1:] == [1] else Layout.PLAIN

    def _state(
        self, action: str, element: Element, loops: list[Counter], target: tuple[View, Index] | None
    ) -> None:
        statement = element.statement(action, loops, target and Load(*target))
        slowest = loops[0].extent if loops else 1
        while chunk := first_chunk(statement, self.b.device.enough_rows, slowest):
            count = statement.size // math.prod(extent for extent, is_in in chunk if is_in)
            partial = self.b.scratch(count, statement.term.dtype)
            self.temporaries.add(partial.storage)
            first, statement = in_chunks(statement, chunk, partial)
            self.statements.append(first)
            slowest = 1
        self.statements.append(statement)


def _axis_order(index: Index, loops: Sequence[Counter]) -> list[int]:
    """The axes, from the one that the loops go through slowest to the fastest."""
    speeds = {counter: at for at, counter in enumerate(loops)}
    fastest = [max(map(speeds.__getitem__, i.factors()), default=-1) for i in index]
    return sorted(range(len(index)), key=fastest.__getitem__)
