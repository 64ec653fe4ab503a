"""The layers that can be quantized: products with constant weights, and embedding tables."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from blobgraph.compiler.passes.integers import CONVOLUTIONS, PRODUCTS, output_axis
from blobgraph.errors import Error
from blobgraph.graph.operator import find_operator
from blobgraph.graph.spec import FLOAT32, Array, Spec
from blobgraph.ops.common import with_size
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.quantization.graph import Graph

_AFFINE = {"Add", "AffineChannel", "Div", "ElementwiseLinear", "Mul", "Scale", "SpatialBN", "Sub"}
_SMALLEST_TABLE = 1024  # elements; a smaller one saves nothing


@dataclass(eq=False)
class Layer:
    op: OperatorDef
    """The original, but for arguments that describe another form of the weights."""
    weights_name: str
    results: list[str]
    """What the user's net calls the results of the operators that it has taken in. If other layers'
    have the same name, that of its weights comes first."""
    x: str
    y: str
    w: Array
    """As [groups, outputs, inputs, cells], with the channels of one group."""
    bias: Array
    stored: tuple[tuple[int, ...], tuple[int, int]]
    """The shape in which the operator takes the weights, and its axes for outputs and inputs."""
    axis: int
    """Of the channels in x and y: 1, or -1 for the last."""
    flops: int
    is_shared: bool = False
    """Whether other layers have the same weights."""

    @property
    def name(self) -> str:
        """The first result that is not one of the importer's own."""
        return next((name for name in self.results if ":part" not in name), self.y)

    @property
    def aliases(self) -> list[str]:
        """All that a user may know it by."""
        return [*self.results, self.weights_name, *filter(None, [self.op.name])]

    @property
    def type(self) -> str:
        return self.op.type

    @property
    def input(self) -> list[str]:
        return [self.x]

    @property
    def output(self) -> list[str]:
        return [self.y]

    @property
    def is_convolution(self) -> bool:
        return self.type in CONVOLUTIONS

    @property
    def is_table(self) -> bool:
        """Then x holds indices, and each column is an output."""
        return self.type == "Gather"

    @property
    def sums_alike(self) -> bool:
        """Whether each of its sums uses all of an output's weights."""
        return self.type not in ("ConvTranspose", "Gather")

    @property
    def inputs(self) -> int:
        groups, _, inputs, _ = self.w.shape
        return int(groups * inputs)

    def by_channel(self, x: Array) -> Array:
        """An input as [anything, channels]."""
        return (np.moveaxis(x, 1, -1) if self.axis == 1 else x).reshape(-1, self.inputs)

    def cells_of(self, x: Array) -> list[Array]:
        """For each cell of the kernel, the inputs that it meets, with their channels last."""
        if not self.is_convolution:
            return [self.by_channel(x)]
        op: Any = find_operator(self.type)(self.op)
        window = op.convolution(x, Spec(self.stored[0])).window
        padded = window.padded(op.channels_last(x))
        return [padded[tap] for tap in window.taps()]

    def as_stored(self, w: Array) -> Array:
        shape, axes = self.stored
        moved = np.moveaxis(np.broadcast_to(False, shape), axes, (0, 1)).shape
        return np.ascontiguousarray(np.moveaxis(w.reshape(moved), (0, 1), axes))

    def scale_inputs(self, factors: Array) -> None:
        self.w = (self.w * factors.reshape(len(self.w), 1, -1, 1)).astype(FLOAT32)

    def map_outputs(self, factors: Array, shifts: Array | float = 0) -> None:
        self.w = (self.w * factors.reshape(len(self.w), -1, 1, 1)).astype(FLOAT32)
        self.bias = (self.bias * factors + shifts).astype(FLOAT32)


def find_layers(graph: Graph) -> list[Layer]:
    """Replace operators by layers, which take in the batch norms and the like that follow them."""
    readers, steps, folded = graph.readers(), [], set[int]()
    for op in graph.steps:
        layer = _as_layer(graph, op)
        while layer and len(following := readers[layer.y]) == 1 and _fold(graph, layer, *following):
            folded.add(id(following[0]))
        steps += [] if id(op) in folded else [layer or op]
    graph.steps = steps
    layers = [step for step in steps if isinstance(step, Layer)]
    uses, names = Counter(x.weights_name for x in layers), Counter(x.name for x in layers)
    for layer in layers:
        layer.is_shared = uses[layer.weights_name] > 1
        if names[layer.name] > 1:  # the net reuses its blobs
            layer.results.insert(0, layer.weights_name)
    return layers


def _as_layer(graph: Graph, definition: OperatorDef) -> Layer | None:
    kind, is_table = definition.type, definition.type == "Gather"
    if not (kind in PRODUCTS or is_table) or not graph.is_plain_float(y := definition.output[0]):
        return None
    x, *parameters = definition.input[::-1] if is_table else definition.input
    if x in graph.constants or x in graph.pinned or not graph.constants.keys() >= {*parameters}:
        return None
    op: Any = find_operator(kind)(definition)
    w, *biases = (graph.constants[name] for name in parameters)
    if not (w.dtype == FLOAT32 and w.size and np.isfinite(w).all() and _is_usual(op, w, biases)):
        return None
    flops = op.flops(*(graph.specs[name] for name in definition.input))
    plain = OperatorDef()
    plain.CopyFrom(definition)
    if kind in CONVOLUTIONS:
        axis, groups, outputs = 1 if op.order == "NCHW" else -1, op.group, output_axis(op, w.ndim)
        axes = (outputs, 0) if outputs else (0, axis % w.ndim)
    else:
        axis, groups, (w, axes) = -1, 1, _as_matrix(op, w, plain)
    moved = np.moveaxis(w, axes, (0, 1))
    grouped = moved.reshape(groups, len(moved) // groups, moved.shape[1], -1)
    bias = biases[0].ravel() if biases else np.zeros(len(moved), FLOAT32)
    return Layer(
        plain,
        parameters[0],
        [graph.names.wanted_for(y)],
        x,
        y,
        grouped,
        bias,
        (w.shape, axes),
        axis,
        flops,
    )


def _is_usual(op: Any, w: Array, biases: list[Array]) -> bool:
    match op.definition.type:
        case "Gather":
            return bool(op.axis == 0 and w.ndim == 2 and w.size >= _SMALLEST_TABLE)
        case "MatMul" | "BatchMatMul":
            return w.ndim == 2 and not (op.trans_a or biases)
        case "ConvTranspose":
            return bool(op.group == 1)
    return True


def _as_matrix(op: Any, w: Array, plain: OperatorDef) -> tuple[Array, tuple[int, int]]:
    """In the form that runtimes are fastest for. It changes `plain` to match."""
    kept = [each for each in op.definition.arg if each.name not in ("axis_w", "trans_b")]
    del plain.arg[:]
    plain.arg.extend(kept)
    w = w.reshape(math.prod(w.shape[: getattr(op, "axis_w", 1)]), -1)
    return w.T if getattr(op, "trans_b", False) else w, (0, 1) if plain.type == "FC" else (1, 0)


def _fold(graph: Graph, layer: Layer, definition: OperatorDef) -> bool:
    """Take in the next operator, if it only scales and shifts each channel."""
    if layer.is_table or layer.y in graph.exposed or definition.type not in _AFFINE:
        return False
    op, y = find_operator(definition.type)(definition), graph.specs[layer.y]
    inputs = list(definition.input)
    is_affine = inputs[0] == layer.y or definition.type in ("Add", "Mul", "Sub")
    if not (is_affine and getattr(op, "is_test", True) and inputs.count(layer.y) == 1):
        return False
    is_fixed = graph.constants.keys() >= {*inputs} - {layer.y}
    if not (is_fixed and graph.is_plain_float(definition.output[0])):
        return False
    pixel = Spec(with_size((1,) * y.ndim, layer.axis % y.ndim, layer.bias.size))
    try:
        specs = op.output_specs([pixel if n == layer.y else graph.specs[n] for n in inputs])
    except Error:  # its constants vary along another axis
        return False

    def at(value: float) -> Array:
        arrays = graph.constants | {layer.y: np.full(pixel.shape, value)}
        result = op.run(*(arrays[name].astype(np.float64) for name in inputs))
        return np.ravel(result[0] if isinstance(result, tuple | list) else result)

    with np.errstate(all="ignore"):
        shifts, factors = at(0), at(1) - at(0)
    if not (specs and specs[0].shape == pixel.shape and (abs(factors) + abs(shifts) < 1e12).all()):
        return False
    layer.map_outputs(factors, shifts)
    layer.y = definition.output[0]
    layer.results.append(graph.names.wanted_for(layer.y))
    return True
