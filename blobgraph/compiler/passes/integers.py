"""Computing on the integers that DequantizeLinear reads, in place of the floats that it gives.

A quantized net states its layers in floats, each between a DequantizeLinear and a QuantizeLinear.
Scales can be taken out of a sum, so such a layer is an exact integer product, times both scales.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from blobgraph.backends.cpu.device import HOST
from blobgraph.compiler.expansion import make
from blobgraph.compiler.lowering import has_tuned_kernel
from blobgraph.compiler.passes.composites import expand_composites
from blobgraph.compiler.trace import Node, Trace, Value, are_known
from blobgraph.errors import Error, require
from blobgraph.graph.spec import FLOAT32
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.dtypes import DATA_TYPES
from blobgraph.sizes import is_variable

INTEGER_PRODUCTS = {"ConvInteger", "ConvTransposeInteger", "MatMulInteger"}
CONVOLUTIONS = {"Conv", "Conv1D", "Conv2D", "Conv3D", "ConvTranspose"}
PRODUCTS = CONVOLUTIONS | {"BatchMatMul", "FC", "FCTransposed", "MatMul"}
MAX_POOLS = {"MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D"}
MOVES = {
    *("AddAxes", "DropAxes", "ExpandDims", "Flatten", "FlattenToVec", "Reshape", "Squeeze"),
    *("BatchGather", "Gather", "Slice", "StridedSlice"),
    *("ChannelShuffle", "NCHW2NHWC", "NHWC2NCHW", "Transpose"),
}
"""The operators whose result consists of elements of their first input."""

_Node = Node[Any]


class _Quantized(NamedTuple):
    """What a QuantizeLinear or a DequantizeLinear reads."""

    x: Value
    numbers: list[Value]
    """The scale, and the zero point if there is one."""
    axis: int | None
    """Along which those vary, if they do."""

    @classmethod
    def of(cls, node: _Node) -> "_Quantized | None":
        x, *numbers = node.inputs
        if node.op.block_size or any(each.spec.ndim > 1 for each in numbers):
            return None
        is_uniform = all(each.size == 1 for each in numbers)
        return cls(x, numbers, None if is_uniform else node.op.axis % x.spec.ndim)

    @property
    def constants(self) -> tuple[float, int] | None:
        """The scale and the zero point, if they are known, and the scale is far from any trap."""
        scale, zero_point, *_ = *(each.spec.known for each in self.numbers), (0,)
        if self.axis is not None or not (scale and zero_point) or is_variable((scale, zero_point)):
            return None
        return (scale[0], zero_point[0]) if 1e-30 < scale[0] < 1e30 else None


class _Parts(list[_Node]):
    """The nodes that take the place of one. Adding one that does not fit raises `Error`."""

    def __init__(self, whole: _Node) -> None:
        self.whole = whole

    def add(self, kind: str, *inputs: Value, **arguments: Any) -> Value:
        name = f"{kind} for {self.whole.outputs[0].name}"
        outputs = [name, *self.whole.op.output_names[1:]] if kind == self.whole.type else [name]
        op = make(kind, [x.name for x in inputs], outputs, **arguments)
        specs = op.output_specs([x.spec.unquantized() for x in inputs]) or ()
        values = [Value(name, specs[0]), *self.whole.outputs[1 : len(specs)]]
        self.append(Node(op, self.whole.device, [*inputs], values, part_of=self.whole))
        return values[0]

    def require_kernel(self) -> None:
        require(has_tuned_kernel(self[-1], HOST), "In floats it is faster.")

    def ending(self) -> list[_Node]:
        """With the last of them giving the result."""
        require(self[-1].outputs[0].shape == self.whole.outputs[0].shape, "The shape differs.")
        self[-1].outputs[0] = self.whole.outputs[0]
        return self


def dequantized_weights(net: NetDef) -> set[str]:
    """The blobs that must not be computed in advance, since this pass needs their integers."""
    weights: set[str] = set()
    for op in reversed(net.op):
        if op.type in PRODUCTS:
            weights.update(op.input[1:2])
        elif op.type == "Transpose" and weights.intersection(op.output):
            weights.update(op.input)
    return weights & {name for op in net.op if op.type == "DequantizeLinear" for name in op.output}


def compute_on_integers(trace: Trace) -> None:
    """It also delays each DequantizeLinear until it is read, so that its floats are not stored."""
    sources: dict[Value, _Quantized] = {}
    waiting: dict[Value, _Node] = {}
    nodes: list[_Node] = []
    for whole in trace.nodes:
        for node in _rewritten(whole, sources):
            nodes += [waiting.pop(x) for x in node.inputs if x in waiting]
            if node.type != "DequantizeLinear":
                nodes.append(node)
                continue
            waiting[node.outputs[0]] = node
            if (source := _Quantized.of(node)) and source.x.spec.dtype.itemsize == 1:
                sources[node.outputs[0]] = source
    trace.nodes = [*nodes, *waiting.values()]
    if sources:
        expand_composites(trace)  # which cuts long sums into parts


def _rewritten(node: _Node, sources: dict[Value, _Quantized]) -> list[_Node]:
    x = sources.get(node.inputs[0]) if node.inputs else None
    if not x or node.device is not HOST or are_known(node.outputs) or not node.outputs[0].size:
        return [node]
    with suppress(Error):
        if node.type in PRODUCTS and (w := sources.get(node.inputs[1])):
            return _product(node, x, w)
        if node.type in MOVES or (node.type in MAX_POOLS and x.constants):
            return _moved(node, x)
        if node.type == "QuantizeLinear" and _restores(node, x):
            (parts := _Parts(node)).add("Copy", x.x)
            return parts.ending()
    return [node]


def _restores(quantize: _Node, x: _Quantized) -> bool:
    """Whether it gives the same integers back."""
    again, is_alike = _Quantized.of(quantize), quantize.outputs[0].spec.dtype == x.x.spec.dtype
    return bool(is_alike and again and x.constants and x.constants == again.constants)


def _moved(node: _Node, x: _Quantized) -> list[_Node]:
    parts, axis = _Parts(node), x.axis or 0
    if x.axis is not None:
        require(node.type == "Transpose", "The scales would have to move too.")
        axis = node.op.permutation(x.x.spec).index(x.axis)
    moved = parts.add(node.type, x.x, *node.inputs[1:], **node.op.arguments)
    if node.type in MAX_POOLS:
        parts.require_kernel()
    parts.add("DequantizeLinear", moved, *x.numbers, axis=axis)
    return parts.ending()


def output_axis(op: Any, rank: int) -> int | None:
    """For a product whose weights have this rank: their axis that has an index for each output."""
    kind = op.definition.type
    if kind == "ConvTranspose":
        return None if op.group > 1 else 1 if op.order == "NCHW" else rank - 1
    if kind in CONVOLUTIONS:
        return 0
    return rank - 1 - (kind == "FC" or getattr(op, "trans_b", False))


def _product(node: _Node, x: _Quantized, w: _Quantized) -> list[_Node]:
    op, parts, (y,), rank = node.op, _Parts(node), node.outputs, w.x.spec.ndim
    require(x.axis is None and w.axis in (None, output_axis(op, rank)), "A sum has many scales.")
    scales = x.numbers[0], w.numbers[0]
    require(all(each.spec.dtype == FLOAT32 for each in (y, *scales)), "It would round differently.")
    require(not getattr(op, "trans_a", False), "It has no such form.")
    zero_points = x.numbers[1:] + w.numbers[1:]
    if len(x.numbers) < len(w.numbers):
        dtype = DATA_TYPES[x.x.spec.dtype]
        zero_points.insert(0, parts.add("Constant", values=[0], shape=[1], dtype=dtype))
    if node.type in CONVOLUTIONS:
        kind = "ConvTransposeInteger" if node.type == "ConvTranspose" else "ConvInteger"
        sums = parts.add(kind, x.x, w.x, *zero_points, widens=True, **op.arguments)
        channels = 1 if op.order == "NCHW" else y.spec.ndim - 1
    else:
        rows, channels = _as_rows(parts, x.x, w.x), y.spec.ndim - 1
        is_transposed = output_axis(op, rank) == rank - 2
        factors = rows, w.x, *zero_points
        sums = parts.add("MatMulInteger", *factors, trans_b=is_transposed, widens=True)
    parts.require_kernel()
    floats = parts.add("DequantizeLinear", sums, parts.add("Mul", *scales), axis=channels)
    for bias in node.inputs[2:]:
        require(node.type != "MatMul" and bias.spec.ndim == 1, "Its third input is no vector.")
        parts.add("Add", floats, bias, broadcast=1, axis=channels)
    return parts.ending()


def _as_rows(parts: _Parts, x: Value, w: Value) -> Value:
    """Caffe2's products, but for BatchMatMul, take several axes of x as one."""
    node, (y,) = parts.whole, parts.whole.outputs
    if node.type == "BatchMatMul":
        require(w.spec.ndim > 1, "Its second factor is a vector.")
        return x
    axis_w = node.op.axis_b if node.type == "MatMul" else node.op.axis_w
    require(w.spec.ndim == 2 and axis_w % 2 == 1, "Its weights are no plain matrix.")
    rows = Value("its shape", x.spec.with_shape(*y.shape[:-1], w.size // y.shape[-1]))
    return x if x.spec.ndim == 2 and x.shape == rows.shape else parts.add("ResizeLike", x, rows)
