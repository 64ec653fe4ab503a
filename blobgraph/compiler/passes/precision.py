"""Mixed precision: products take rounded factors, and all else stays float32.

A product becomes three steps: its factors are rounded, the bare sums are computed, and those are
restored to float32 and given their bias. The first and the last are traced, so they fuse with their
neighbours, and every kernel for the second gets the same numbers.
"""

from typing import NamedTuple, TypeAlias

from blobgraph.backends.interface import Device
from blobgraph.compiler.expansion import make
from blobgraph.compiler.lowering import has_tuned_kernel
from blobgraph.compiler.rounding import (
    ROUNDINGS,
    BiasGradient,
    Restore,
    RestoreWithBias,
    dtype_for,
)
from blobgraph.compiler.trace import Node, Trace, Value, are_known
from blobgraph.graph.operator import Operator, SumsOfProducts, is_built_in
from blobgraph.graph.spec import FLOAT32, Spec

_Node: TypeAlias = Node[Operator]


class _Rounded(NamedTuple):
    value: Value
    units: list[Value]
    """The numbers by which it must be multiplied."""


def round_products(trace: Trace) -> None:
    if any(node.whole.precision != "float32" for node in trace.nodes):
        rewriter = _Rewriter()
        for node in trace.nodes:
            rewriter.add(node)
        trace.nodes = rewriter.nodes


def _products_to_round(node: _Node) -> SumsOfProducts | None:
    if node.whole.precision == "float32" or not is_built_in(type(node.op)):
        return None
    is_usual = all(v.spec.dtype == FLOAT32 and v.size for v in (*node.inputs, *node.outputs))
    return node.op.products() if is_usual and not are_known(node.outputs) else None


def _shape_of(value: Value) -> Value:
    """A stand-in for an input of which only the shape is used."""
    return Value("its shape", Spec.of(value.spec))


class _Rewriter:
    def __init__(self) -> None:
        self.nodes: list[_Node] = []
        self._rounded: dict[tuple[Value, Device], _Rounded] = {}
        self._restorers: dict[Value, _Node] = {}
        self._read: set[Value] = set()

    def add(self, node: _Node) -> None:
        if products := _products_to_round(node):
            self._add_products(node, products)
            return
        if not has_tuned_kernel(node, node.device):
            node.inputs = [self._input(node, value) for value in node.inputs]
        # Only the signs matter, so the backward pass need not keep the activations in float32.
        if node.type == "ReluGradient" and (y := self._rounded.get((node.inputs[0], node.device))):
            node.inputs[0] = signs = Value(f"the signs of {y.value.name}", node.inputs[0].spec)
            self._add(node, Restore, [_shape_of(signs), y.value], [signs])
        self.nodes.append(node)

    def _add(
        self,
        whole: _Node,
        kind: type[Operator],
        inputs: list[Value],
        outputs: list[Value],
        **arguments: int,
    ) -> _Node:
        op = make(kind, (x.name for x in inputs), (y.name for y in outputs), **arguments)
        node = Node(op, whole.device, inputs, outputs, part_of=whole)
        self.nodes.append(node)
        return node

    def _input(self, reader: _Node, value: Value) -> Value:
        """Each later reader of a product restores it anew, so only the bare sums are stored."""
        restorer = self._restorers.get(value)
        if not restorer or value not in self._read or restorer.device is not reader.device:
            self._read.add(value)
            return value
        again = Value(f"{value.name} again", value.spec)
        self.nodes.append(
            Node(restorer.op, reader.device, restorer.inputs, [again], part_of=reader)
        )
        return again

    def _round(self, node: _Node, value: Value) -> _Rounded:
        if (value, node.device) not in self._rounded:
            precision = node.whole.precision
            rounded = Value(f"{value.name} in {precision}", Spec(value.shape, dtype_for(precision)))
            units = [Value(f"the unit of {value.name}", Spec(()))] * (precision == "float16")
            self._add(node, ROUNDINGS[precision], [self._input(node, value)], [rounded, *units])
            self._rounded[value, node.device] = _Rounded(rounded, units)
        return self._rounded[value, node.device]

    def _add_products(self, node: _Node, products: SumsOfProducts) -> None:
        bare, factors, axis = products
        count, precision = len(bare.input_names), node.whole.precision
        rounded, bias = [self._round(node, x) for x in node.inputs[:count]], node.inputs[count:]
        for at, db in enumerate(node.outputs):
            if at not in factors and db.is_needed:
                dy = self._input(node, node.inputs[-1])
                self._add(node, BiasGradient, [_shape_of(db), dy], [db], axis=axis)

        inputs = [each.value for each in rounded]
        specs = bare.output_specs([value.spec for value in inputs]) or ()
        sums = [
            Value(f"the sums for {y.name}", spec, is_needed=at in factors and y.is_needed)
            for at, (y, spec) in enumerate(zip(node.outputs, specs, strict=True))
        ]
        self.nodes.append(Node(bare, node.device, inputs, sums, part_of=node, precision=precision))

        kind, arguments = (RestoreWithBias, {"axis": axis}) if bias else (Restore, {})
        for at, y in enumerate(node.outputs):
            if sums[at].is_needed:
                units = [unit for factor in factors[at] for unit in rounded[factor].units]
                operands = [_shape_of(y), sums[at], *bias, *units]
                self._restorers[y] = self._add(node, kind, operands, [y], **arguments)
