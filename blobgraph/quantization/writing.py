"""Making a net of a graph, with the chosen tensors and layers in 8 bits."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from blobgraph.graph.spec import Array
from blobgraph.locks import cached_property
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import DATA_TYPES
from blobgraph.quantization.graph import Graph, pruned
from blobgraph.quantization.layers import Layer
from blobgraph.quantization.rounding import Rounded

_GRID_TYPES = DATA_TYPES[np.dtype(np.float32)], DATA_TYPES[np.dtype(np.uint8)]


class Grid(NamedTuple):
    """The 256 numbers that a tensor in uint8 can hold."""

    scale: float
    zero_point: int

    @classmethod
    def covering(cls, low: float, high: float) -> "Grid":
        """For a range that includes zero."""
        scale = (high - low) / 255
        return cls(scale, round(-low / scale))


class Writer:
    """It writes the graph in floats."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.weights, self.ops = graph, dict(graph.weights), list[OperatorDef]()
        self.parameters: dict[Layer, list[str]] = {}
        """The blobs of each float layer's weights and bias."""
        self._taken: set[str] = set()

    def write(self, outputs: Collection[str] = ()) -> tuple[NetDef, dict[str, Any]]:
        """The net for these outputs, or else the model's, and the weights that it reads."""
        self.wrote(self.graph.header.external_input)
        for step in self.graph.steps:
            if isinstance(step, Layer):
                self.layer(step)
            else:
                self.add_like(step, map(self.operand, step.input), step.output)
            self.wrote(step.output)
        net = pruned(self.graph.header, self.ops, outputs)
        return net, {x: self.weights[x] for x in net.external_input if x in self.weights}

    def wrote(self, blobs: Iterable[str]) -> None:
        """For a subclass that adds operators after these blobs."""

    def operand(self, blob: str, reader: Layer | None = None) -> str:
        return blob

    def layer(self, layer: Layer) -> None:
        w = self.weight(f"{layer.name}/weight", layer.as_stored(layer.w))
        self.parameters[layer] = [w, self.weight(f"{layer.name}/bias", layer.bias)]
        self.apply(layer, *self.parameters[layer])

    def apply(self, layer: Layer, w: str, bias: str) -> None:
        x = self.operand(layer.x, layer)
        if layer.is_table:
            self.add_like(layer.op, [w, x], layer.output)
        elif "MatMul" in layer.type:
            self.add_like(layer.op, [x, w], [product := self.fresh(f"{layer.name}/product")])
            self.add("Add", [product, bias], layer.y)
        else:
            self.add_like(layer.op, [x, w, bias], layer.output)

    def fresh(self, wanted: str) -> str:
        """A name that the graph lacks. It is the same for each writer."""
        while wanted in self._taken or wanted in self.graph.specs or wanted in self.graph.pinned:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def weight(self, name: str, array: Array) -> str:
        self.weights[name := self.fresh(name)] = array
        return name

    def add_like(self, op: OperatorDef, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        (copy := OperatorDef()).CopyFrom(op)
        copy.input[:], copy.output[:] = inputs, outputs
        self.ops.append(copy)

    def add(self, kind: str, inputs: list[str], y: str, **given: Any) -> str:
        arguments = [make_argument(*pair) for pair in given.items()]
        self.ops.append(OperatorDef(type=kind, input=inputs, output=[y], arg=arguments))
        return y

    def round_trip(self, x: str, grid: Grid, y: str) -> None:
        """Let y be x, rounded to the grid."""
        numbers = [
            self.add("Constant", [], self.fresh(f"{x}/{role}"), values=[n], shape=[], dtype=dtype)
            for role, n, dtype in zip(grid._fields, grid, _GRID_TYPES)
        ]
        integers = self.add("QuantizeLinear", [x, *numbers], self.fresh(f"{x}/uint8"))
        self.add("DequantizeLinear", [integers, *numbers], y)


class RoundingWriter(Writer):
    """It rounds tensors to their grids, for the `layers` alone unless they are `shared`."""

    def __init__(
        self,
        graph: Graph,
        grids: Mapping[str, Grid],
        shared: Collection[str],
        layers: Mapping[Layer, Rounded],
    ) -> None:
        super().__init__(graph)
        self.grids, self.shared, self.layers = grids, shared, layers
        self._rounded = {x: self.fresh(f"{x}/rounded") for x in grids}

    def wrote(self, blobs: Iterable[str]) -> None:
        for x in filter(self.grids.__contains__, blobs):
            self.round_trip(x, self.grids[x], self._rounded[x])

    def operand(self, blob: str, reader: Layer | None = None) -> str:
        is_rounded = reader in self.layers if reader else blob in self.shared
        return self._rounded.get(blob, blob) if is_rounded else blob


class TrialWriter(RoundingWriter):
    """Its layers stay in floats, and each tensor is rounded only while its switch is on."""

    def switch(self, x: str) -> str:
        return f"{x}/is rounded"

    def round_trip(self, x: str, grid: Grid, y: str) -> None:
        self.weights[self.switch(x)] = np.array(False)
        super().round_trip(x, grid, tried := self.fresh(f"{x}/tried"))
        self.add("Select", [self.switch(x), tried, x], y)


class Int8Writer(RoundingWriter):
    """It stores equal weights once."""

    @cached_property
    def _stored(self) -> dict[tuple[Any, ...], str]:
        return {}

    def weight(self, name: str, array: Array) -> str:
        key = array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
        if key not in self._stored:
            self._stored[key] = super().weight(name, array)
        return self._stored[key]

    def layer(self, layer: Layer) -> None:
        if layer not in self.layers:
            super().layer(layer)
            return
        (steps, scales, bias, bias_scales), name = self.layers[layer], layer.name
        w = self.weight(f"{name}/weight", layer.as_stored(steps))
        scale = self.weight(f"{name}/weight_scale", scales)
        if layer.is_table:
            self.add_like(layer.op, [w, layer.x], [rows := self.fresh(f"{name}/int8")])
            self.add("DequantizeLinear", [rows, scale], layer.y, axis=-1)
            return
        floats, (axis, _) = self.fresh(f"{name}/weight_rounded"), layer.stored[1]
        self.add("DequantizeLinear", [w, scale], floats, axis=axis)
        counts = self.weight(f"{name}/bias", np.rint(bias / bias_scales).astype(np.int32))
        inputs = [counts, self.weight(f"{name}/bias_scale", bias_scales)]
        shift = self.add("DequantizeLinear", inputs, self.fresh(f"{name}/bias_rounded"), axis=0)
        self.apply(layer, floats, shift)
