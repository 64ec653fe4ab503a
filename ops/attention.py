"""Finding attention in a trace: y = softmax(q · kᵀ · scale + mask) · v, and its gradient."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from blobgraph.backends.interface import Device
from blobgraph.compiler.trace import Node, Trace, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import BOOL, FLOAT32, Shape
from blobgraph.ops.epilogue import other_operand
from blobgraph.ops.math.arithmetic import (
    Add,
    AddGradient,
    Div,
    DivGradient,
    Mul,
    MulGradient,
    Scale,
)
from blobgraph.ops.math.logic import NE
from blobgraph.ops.math.products import BatchMatMul, BatchMatMulGradient
from blobgraph.ops.math.selection import Select, SelectGradient
from blobgraph.ops.nn.softmax import Softmax, SoftmaxGradient
from blobgraph.proto.dtypes import widened
from blobgraph.sizes import is_variable

_GRADIENTS = {Add: AddGradient, Mul: MulGradient, Div: DivGradient}


class Operand(NamedTuple):
    """A stack of matrices."""

    value: Value
    is_transposed: bool = False

    def transposed(self) -> "Operand":
        return Operand(self.value, not self.is_transposed)


class Attention(NamedTuple):
    nodes: list[Node[Any]]
    """From the first product to the second."""
    q: Operand
    k: Operand
    v: Operand
    y: Value
    scale: float | Value = 1.0
    divides: bool = False
    """Whether the scores are divided by the scale."""
    mask: tuple[Value, Shape] | None = None
    """With the shape in which it broadcasts."""
    clearing: tuple[Node[Any], ...] = ()
    """The nodes that turn NaNs among the probabilities into zeros, as PyTorch exports them."""
    prescaling: tuple[Node[Any], ...] = ()
    """The nodes that scale q or k, whose factors are in `scale`."""

    @property
    def taken(self) -> list[Node[Any]]:
        """All the nodes that its kernel stands for."""
        return [*self.prescaling, *self.clearing, *self.nodes]


class Gradient(NamedTuple):
    """Its operands are not broadcast, and all are at hand where its first node stands."""

    nodes: list[Node[Any]]
    dy: Operand
    dq: Operand | None
    dk: Operand | None
    dv: Operand | None


class _Product(NamedTuple):
    node: Node[Any]
    left: Operand
    right: Operand
    result: Operand

    def transposed(self) -> "_Product":
        """The same product, as resultᵀ = rightᵀ · leftᵀ."""
        return _Product(self.node, *(x.transposed() for x in (self.right, self.left, self.result)))


def _products(node: Node[Any]) -> list[_Product]:
    op, inputs = node.op, node.inputs
    if type(op) not in (BatchMatMul, BatchMatMulGradient) or any(x.spec.ndim < 2 for x in inputs):
        return []
    a, b = Operand(inputs[0], op.trans_a), Operand(inputs[1], op.trans_b)
    if type(op) is BatchMatMul:
        return [_Product(node, a, b, Operand(node.outputs[0]))]
    dy, (da, db) = Operand(inputs[2]), map(Operand, node.outputs, (op.trans_a, op.trans_b))
    return [_Product(node, dy, b.transposed(), da), _Product(node, a.transposed(), dy, db)]


def _number_in(value: Value) -> float | None:
    """The one number that it holds, if that is a constant."""
    known = value.spec.known
    return float(known[0]) if known and len(known) == 1 and not is_variable(known) else None


def _suits_a_kernel(value: Value) -> bool:
    return widened(value.spec.dtype) in (FLOAT32, BOOL) and bool(value.size)


class _Search:
    def __init__(self, trace: Trace, device: Device) -> None:
        self._kept = set(trace.outputs.values())
        self._positions = {node: at for at, node in enumerate(trace.nodes)}
        self._writers = {value: node for node in trace.nodes for value in node.outputs}
        self._readers: dict[Value, list[Node[Any]]] = defaultdict(list)
        for node in trace.nodes:
            for value in node.reads:
                self._readers[value].append(node)
        self.free = {
            node
            for node in trace.nodes
            if node.device is device and all(map(_suits_a_kernel, node.inputs))
        }
        """The nodes that a kernel may still take over."""

    def _reader(self, value: Value, *kinds: type[Operator]) -> Node[Any] | None:
        return next((node for node in self._readers[value] if type(node.op) in kinds), None)

    def _products_of(self, nodes: Iterable[Node[Any]]) -> Iterator[_Product]:
        for product in itertools.chain.from_iterable(map(_products, nodes)):
            if product.result.value.is_needed:
                yield from (product, product.transposed())

    def _product(self, left: Operand, right: Operand | None = None) -> _Product | None:
        """The first product that has these factors."""
        products = self._products_of(self._readers[left.value])
        return next((p for p in products if p.left == left and right in (None, p.right)), None)

    def forward(self, node: Node[Any]) -> Attention | None:
        """The attention that starts with this node. Others may need its inner values too."""
        if type(node.op) is not BatchMatMul or not (products := _products(node)):
            return None
        nodes, divides, mask = [node], False, None
        scale: float | Value = 1.0
        if step := self._reader(scores := node.outputs[0], Scale, Mul, Div):
            nodes.append(step)
            scale = step.op.scale if type(step.op) is Scale else other_operand(step, scores)[0]
            divides = type(step.op) is Div
            if isinstance(scale, Value) and (number := _number_in(scale)) is not None:
                scale = number
            if isinstance(scale, Value) and (scale.size > 1 or scale not in step.reads):
                return None
            if divides and scores is not step.inputs[0]:
                return None
        if step := self._reader(scores := nodes[-1].outputs[0], Add):
            nodes.append(step)
            mask = other_operand(step, scores)
            if mask[0] not in step.reads or (step.op.broadcast and scores is not step.inputs[0]):
                return None
        if not (softmax := self._reader(nodes[-1].outputs[0], Softmax)):
            return None
        p = softmax.outputs[0]
        if softmax.op.axis not in (-1, p.spec.ndim - 1) or p.shape[-2:] != scores.shape[-2:]:
            return None
        clearing = self._clearing(p)
        first, second = products[0], self._product(Operand([softmax, *clearing][-1].outputs[0]))
        if not second or type(second.node.op) is not BatchMatMul or second.result.is_transposed:
            return None
        q, k, v, y = first.left, first.right.transposed(), second.right, second.result.value
        return Attention([*nodes, softmax, second.node], q, k, v, y, scale, divides, mask, clearing)

    def _clearing(self, p: Value) -> tuple[Node[Any], ...]:
        test, choice = self._reader(p, NE), self._reader(p, Select)
        if not (test and choice and test.inputs == [p, p] and choice.outputs[0].shape == p.shape):
            return ()
        flags, filler, _ = choice.inputs
        return (test, choice) if flags is test.outputs[0] and _number_in(filler) == 0 else ()

    def prescaled(self, attention: Attention) -> Attention:
        """With the constant factors of q and k taken into its scale."""
        if isinstance(scale := attention.scale, Value):
            return attention
        operands, nodes = [], []
        for x in attention.q, attention.k:
            node = self._writers.get(x.value)
            if node and type(node.op) is Mul and self._is_private(x.value, attention.nodes[0]):
                source, factor = node.inputs[0], _number_in(node.inputs[1])
                if factor and source.shape == x.value.shape and source in node.reads:
                    scale = scale / factor if attention.divides else scale * factor
                    x = x._replace(value=source)
                    nodes.append(node)
            operands.append(x)
        return attention._replace(q=operands[0], k=operands[1], scale=scale, prescaling=(*nodes,))

    def _is_private(self, value: Value, reader: Node[Any]) -> bool:
        is_free = self._writers[value] in self.free
        return is_free and value not in self._kept and self._readers[value] == [reader]

    def backward(self, attention: Attention) -> Gradient | None:
        (*scoring, softmax, last), q, k, v, *_ = attention
        node = self._reader(p := softmax.outputs[0], SoftmaxGradient)
        if not node or node.inputs[0] is not p or node.op.axis != softmax.op.axis:
            return None
        dp, ds, nodes = Operand(node.inputs[1]), node.outputs[0], {node}
        if attention.clearing:
            flags, p = (each.outputs[0] for each in attention.clearing)
            choice = self._reader(flags, SelectGradient)
            if not choice or choice.outputs[1] is not dp.value:
                return None
            dp = Operand(choice.inputs[3])
            nodes.add(choice)
        writers = [self._writers[dp.value]] if dp.value in self._writers else []
        source = next((each for each in self._products_of(writers) if each.result == dp), None)
        if not source or source.right != v.transposed():
            return None
        nodes, dy = {source.node, *nodes}, source.left
        for before, step in reversed(list(itertools.pairwise(scoring))):
            if not (node := self._gradient_of(step, ds)):
                return None
            nodes.add(node)
            ds = node.outputs[step.inputs.index(before.outputs[0])]
        factors = (Operand(ds), k), (Operand(ds, True), q), (Operand(p, True), dy)
        products = [self._product(left, right) for left, right in factors]
        nodes.update(product.node for product in products if product)
        results = [product.result if product else None for product in products]
        stacks = [p, ds, *(x.value for x in (q, k, v, dy, *results) if x)]
        if len({stack.shape[:-2] for stack in stacks}) > 1:
            return None
        in_order = sorted(nodes, key=self._positions.__getitem__)
        if self._positions[in_order[0]] < self._positions[last]:
            return None
        return Gradient(in_order, dy, *results)

    def _gradient_of(self, step: Node[Any], gradient: Value) -> Node[Any] | None:
        """The node that takes the gradient back through the scaling or the mask."""
        if type(step.op) is Scale:
            node = self._reader(gradient, Scale)
            return node if node and node.op.scale == step.op.scale else None
        node = self._reader(gradient, _GRADIENTS[type(step.op)])
        return node if node and node.inputs[:3] == [gradient, *step.inputs] else None

    def take(self, attention: Attention, gradient: Gradient | None) -> bool:
        """Take over their nodes, if nothing else needs the values that they pass to each other."""
        nodes, results = set(attention.taken), {attention.y}
        operands = {attention.q.value, attention.k.value, attention.v.value, attention.scale}
        if attention.mask:
            operands.add(attention.mask[0])
        if gradient:
            nodes.update(gradient.nodes)
            operands.add(gradient.dy.value)
            results.update(x.value for x in (gradient.dq, gradient.dk, gradient.dv) if x)
        inner = {value for node in nodes for value in node.outputs} - results
        readers = {reader for value in inner for reader in self._readers[value]}
        if inner & self._kept or inner & operands or not readers <= nodes <= self.free:
            return False
        self.free -= nodes
        return True


def find_attention(trace: Trace, device: Device) -> Iterator[tuple[Attention, Gradient | None]]:
    """Each attention whose scores need not be stored, with its gradient if the trace has that."""
    search = _Search(trace, device)
    for attention in filter(None, map(search.forward, trace.nodes)):
        gradient = search.backward(attention)
        attention = attention if gradient else search.prescaled(attention)
        if search.take(attention, gradient):
            yield attention, gradient
