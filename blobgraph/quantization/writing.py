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
from blobgraph.quantization.selection import Selection
from blobgraph.quantization.sites import Site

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

    def wrote(self, blobs: Collection[str]) -> None:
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
        """A name that the graph lacks."""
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


class RoundingWriter(Writer):
    """It rounds the selected tensors to their grids."""

    def __init__(
        self,
        graph: Graph,
        selection: Selection,
        grids: Mapping[str, Grid],
        rounded: Mapping[Layer, Rounded],
    ) -> None:
        super().__init__(graph)
        self.selection, self.grids, self.rounded = selection, grids, rounded
        self.seen_as = {site: self.fresh(f"{site.blob}/rounded") for site in selection.sites}
        self._sites: dict[tuple[str, Layer | None], Site] = {}
        for site in selection.sites:
            readers = [*site.readers, *[None] * site.is_shared]
            self._sites |= {(site.blob, reader): site for reader in readers}

    def wrote(self, blobs: Collection[str]) -> None:
        for x in (x for x in blobs if any(site.blob == x for site in self.seen_as)):
            inputs = self.quantize(x, self.grids[x])
            for site in (site for site in self.seen_as if site.blob == x):
                self.dequantize(site, inputs)

    def quantize(self, x: str, grid: Grid) -> list[str]:
        """The blobs of the integers, the scale and the zero point."""
        numbers = [self.fresh(f"{x}/{role}") for role in grid._fields]
        for name, value, dtype in zip(numbers, grid, _GRID_TYPES):
            self.add("Constant", [], name, values=[value], shape=[], dtype=dtype)
        return [self.add("QuantizeLinear", [x, *numbers], self.fresh(f"{x}/uint8")), *numbers]

    def dequantize(self, site: Site, inputs: list[str]) -> None:
        self.add("DequantizeLinear", inputs, self.seen_as[site])

    def operand(self, blob: str, reader: Layer | None = None) -> str:
        site = self._sites.get((blob, reader))
        return self.seen_as[site] if site else blob


class TrialWriter(RoundingWriter):
    """Its layers stay in floats, and each tensor is rounded only while its switch is on."""

    def switch(self, site: Site) -> str:
        return f"{self.seen_as[site]}/is on"

    def dequantize(self, site: Site, inputs: list[str]) -> None:
        self.weights[self.switch(site)] = np.array(False)
        tried = self.add("DequantizeLinear", inputs, self.fresh(f"{site.blob}/tried"))
        self.add("Select", [self.switch(site), tried, site.blob], self.seen_as[site])


class Int8Writer(RoundingWriter):
    """It also rounds the selected weights, and stores equal ones once."""

    @cached_property
    def _stored(self) -> dict[tuple[Any, ...], str]:
        return {}

    def weight(self, name: str, array: Array) -> str:
        key = array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
        if key not in self._stored:
            self._stored[key] = super().weight(name, array)
        return self._stored[key]

    def layer(self, layer: Layer) -> None:
        if layer not in self.selection.layers:
            super().layer(layer)
            return
        (steps, scales, bias, bias_scales), name = self.rounded[layer], layer.name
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
