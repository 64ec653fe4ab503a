"""Letting float32 kernels serve float16 and bfloat16, by casts around the nodes that need them.

The casts are traced like any other operator. So those of weights are folded into prepacking, and
the others fuse with their neighbours, or become epilogues.
"""

from collections import Counter
from dataclasses import replace
from typing import TypeAlias

from blobgraph.backends.cpu.device import HOST
from blobgraph.compiler.expansion import make
from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.compiler.expressions.tracing import trace_operator
from blobgraph.compiler.lowering import has_tuned_kernel
from blobgraph.compiler.passes.patterns import patterns_in
from blobgraph.compiler.trace import Formula, Node, Trace, Value, are_known
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32
from blobgraph.proto.dtypes import DATA_TYPES, is_half

_Node: TypeAlias = Node[Operator]

_REACH = 8  # nodes; a later reader widens again, so that only the half lasts until then


def widen_halves(trace: Trace) -> None:
    """A node is left alone if a tuned kernel of its device takes it, or if it only moves or casts.

    A result is rounded unless it is not kept, and goes to one widened node or stays in a pattern.
    Either way all of its readers see the same numbers, which MaxPoolGradient relies on.
    """
    if any(_halves(node.inputs + node.outputs) for node in trace.nodes):
        widener = _Widener(trace)
        for position, node in enumerate(trace.nodes):
            widener.add(node, position)
        trace.nodes = widener.nodes


def _halves(values: list[Value]) -> list[Value]:
    return [value for value in values if is_half(value.spec.dtype)]


def _in_float32(value: Value) -> Value:
    spec = value.spec._replace(dtype=FLOAT32)
    return Value(f"widened {value.name}", spec, is_needed=value.is_needed)


def _widened(node: _Node) -> _Node:
    """A copy with float32 for its halves. A table of which it touches some rows stays as it is."""
    op = node.op

    def widen(values: list[Value], tables: set[int]) -> list[Value]:
        return [
            _in_float32(value) if is_half(value.spec.dtype) and at not in tables else value
            for at, value in enumerate(values)
        ]

    inputs = widen(node.inputs, op.table_positions())
    return replace(node, inputs=inputs, outputs=widen(node.outputs, {*op.updates}))


def _formula(node: _Node) -> Formula | None:
    try:
        return trace_operator(node)
    except Untraceable:
        return None


class _Widener:
    def __init__(self, trace: Trace) -> None:
        self.nodes: list[_Node] = []
        self._kept = set(trace.outputs.values())
        readers = [node for node in trace.nodes if not are_known(node.outputs)]
        self._readers = Counter(value for node in readers for value in set(node.inputs))
        self._in_patterns = {node for pattern in patterns_in(trace) for node in pattern.nodes}
        self._read_outside = {x for n in readers if n not in self._in_patterns for x in n.inputs}
        self._unrounded: dict[Value, Value] = {}
        self._copies: dict[tuple[object, ...], tuple[Value, int]] = {}
        """The widened values, each with the position of the node that it was made for."""

    def add(self, node: _Node, position: int) -> None:
        has_work = any(value.size for value in node.outputs) and not are_known(node.outputs)
        has_halves = has_work and _halves(node.inputs + node.outputs)
        if not has_halves or has_tuned_kernel(node, node.device):
            self.nodes.append(node)
            return
        wide = _widened(node)
        is_tuned = any(has_tuned_kernel(wide, device) for device in (node.device, HOST))
        if not (is_tuned or node in self._in_patterns or self._gains_from_float32(node, wide)):
            self.nodes.append(node)
            return
        inputs, outputs = node.inputs, node.outputs
        node.inputs = [
            x if own is x else self._read(node, x, position, is_tuned)
            for x, own in zip(inputs, wide.inputs)
        ]
        node.outputs = wide.outputs
        self.nodes.append(node)
        for y, own in zip(outputs, wide.outputs):
            if own is not y and y.is_needed:
                self._convert(node, own, y)
                # Without half inputs, rounding is what the operator is there for.
                if _halves(inputs) and self._may_stay_unrounded(node, y):
                    self._unrounded[y] = own

    def _gains_from_float32(self, node: _Node, wide: _Node) -> bool:
        if formula := _formula(node):  # a mere view of unrounded values need not round them
            is_move = all(expression.kind != "cast" for expression in formula.expressions)
            halves = _halves([node.inputs[at] for at in formula.reads])
            return is_move and bool(halves) and all(x in self._unrounded for x in halves)
        return bool(_formula(wide))

    def _may_stay_unrounded(self, writer: _Node, value: Value) -> bool:
        is_in_pattern = writer in self._in_patterns and value not in self._read_outside
        return value not in self._kept and (self._readers[value] == 1 or is_in_pattern)

    def _read(self, reader: _Node, value: Value, position: int, is_tuned: bool) -> Value:
        if value in self._unrounded:
            return self._unrounded[value]
        # A pattern and its gradient must read the same values. A tuned kernel's may be folded.
        is_in_pattern = reader in self._in_patterns
        key = value, reader.device, is_in_pattern, is_in_pattern or is_tuned
        copy, made_at = self._copies.get(key, (None, 0))
        if copy is None or (position > made_at + _REACH and not is_in_pattern):
            self._convert(reader, value, copy := _in_float32(value))
            self._copies[key] = copy, position
        return copy

    def _convert(self, node: _Node, x: Value, y: Value) -> None:
        cast = make("Cast", ["x"], ["y"], to=DATA_TYPES[y.spec.dtype])
        self.nodes.append(Node(cast, node.device, [x], [y], part_of=node, is_conversion=True))
