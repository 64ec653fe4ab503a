"""Mixed precision: products take rounded factors, and all else stays float32.

A product becomes three steps: its factors are rounded, the bare sums are computed, and those are
restored to float32 and given their bias. The first and the last are traced, so they fuse with their
neighbours, and every kernel for the second gets the same numbers.
"""

from collections import defaultdict
from itertools import takewhile
from operator import eq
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
from blobgraph.graph.spec import FLOAT32, Shape, Spec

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


def _sample_shapes(node: _Node, products: SumsOfProducts) -> dict[int, Shape]:
    """The factors' first sizes, along which float16 has a unit for each sample.

    A gradient adds up the samples anyway, so one unit serves both of its products.
    """
    if node.whole.precision != "float16" or node.op.definition.is_gradient_op:
        return {}
    shapes, y = {}, node.outputs[0]
    for at, (x, end) in enumerate(zip(node.inputs, products.sample_axes)):
        if x.spec.ndim >= y.spec.ndim:  # or else it is broadcast
            shared = takewhile(lambda sizes: eq(*sizes), zip(x.shape[:end], y.shape))
            shapes[at] = tuple(size for size, _ in shared)
    return shapes


class _Rewriter:
    def __init__(self) -> None:
        self.nodes: list[_Node] = []
        self._rounded: dict[tuple[Value, Device], dict[int, _Rounded]] = defaultdict(dict)
        """The forms of each factor, by the number of their units' axes."""
        self._restorers: dict[Value, _Node] = {}
        self._read: set[Value] = set()

    def add(self, node: _Node) -> None:
        if products := _products_to_round(node):
            self._add_products(node, products)
            return
        if not has_tuned_kernel(node, node.device):
            node.inputs = [self._input(node, value) for value in node.inputs]
        # Only the signs matter, so the backward pass need not keep the activations in float32.
        if node.type == "ReluGradient" and (y := self._finest(node, node.inputs[0])):
            node.inputs[0] = self._restored(node, y.value)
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

    def _finest(self, node: _Node, value: Value) -> _Rounded | None:
        forms = self._rounded[value, node.device]
        return forms[max(forms)] if forms else None

    def _restored(self, node: _Node, x: Value, *units: Value) -> Value:
        y = Value(f"{x.name}, restored", Spec(x.shape))
        self._add(node, Restore, [_shape_of(y), x, *units], [y])
        return y

    def _round(self, node: _Node, value: Value, samples: Shape) -> _Rounded:
        forms, precision = self._rounded[value, node.device], node.whole.precision
        if len(samples) not in forms:
            # The backward pass starts from the forward pass's form, so that only that is stored.
            if not samples and (finer := self._finest(node, value)):
                x = self._restored(node, finer.value, *finer.units)
            else:
                x = self._input(node, value)
            y = Value(f"{value.name} in {precision}", Spec(value.shape, dtype_for(precision)))
            units = [Value(f"the unit of {value.name}", Spec(samples))] * (precision == "float16")
            self._add(node, ROUNDINGS[precision], [x], [y, *units], axis=len(samples))
            forms[len(samples)] = _Rounded(y, units)
        return forms[len(samples)]

    def _add_products(self, node: _Node, products: SumsOfProducts) -> None:
        bare, factors, axis = products.bare, products.factors, products.bias_axis
        count, precision = len(bare.input_names), node.whole.precision
        samples, bias = _sample_shapes(node, products), node.inputs[count:]
        rounded = [self._round(node, node.inputs[at], samples.get(at, ())) for at in range(count)]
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
