"""What a tuned kernel uses to turn a node into steps."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Buffer, Device, Form, Launch, Layout, Storage
from blobgraph.compiler.steps import Move, Step, flatten
from blobgraph.compiler.trace import Node, Trace, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, Array, DType, Spec

_MOST_FUSED_INPUTS = 32  # keeps `sole_reader` from being quadratic in a long sum


class Prepacking(NamedTuple):
    """Steps that need to run only when one of their sources has changed."""

    sources: list[Storage]
    steps: list[Step]


class Builder:
    """Collects steps, and converts values to the device and layout that each kernel asks for."""

    def __init__(self, trace: Trace) -> None:
        self.device: Device = HOST
        self.node: Node[Operator] | None = None
        self.steps: list[Step] = []
        self.prepackings: list[Prepacking] = []
        self._is_prepacking = False
        self._originals: dict[Value, tuple[Buffer, Form]] = {}
        self._conversions: dict[tuple[Value, Device, Layout], Buffer] = {}
        self.fused: dict[Node[Operator], Node[Operator] | None] = {}
        """Nodes that need no steps of their own, each with the node that does its work."""
        self._kept = set(trace.outputs.values())
        self._readers: dict[Value, list[Node[Operator]]] = defaultdict(list)
        for node in trace.nodes:
            for value in node.inputs:
                self._readers[value].append(node)
        for value, form in trace.inputs.items():
            self._define(value, form)

    def _define(self, value: Value, form: Form) -> Buffer:
        buffer = Buffer(Storage(form.device, form.spec.nbytes, value.name, form), form.spec.dtype)
        self._originals[value] = buffer, form
        return buffer

    def original(self, value: Value) -> tuple[Buffer, Form]:
        """The buffer that a value was first written to, and its form there."""
        return self._originals[value]

    def is_written(self, value: Value) -> bool:
        return value in self._originals

    def as_read_on(self, device: Device, value: Value) -> tuple[Buffer, Form]:
        """The value's plain-layout buffer on this device if one was made, else its original."""
        buffer = self._conversions.get((value, device, Layout.PLAIN))
        return (buffer, Form(Spec.of(value.spec), device)) if buffer else self._originals[value]

    def layout_among(self, *values: Value) -> Layout:
        """For a kernel that takes any layout: channels-last if any of the values lies so."""
        layouts = {self._originals[value][1].layout for value in values}
        return Layout.CHANNELS_LAST if Layout.CHANNELS_LAST in layouts else Layout.PLAIN

    def sole_reader(self, value: Value) -> Node[Operator] | None:
        """The value's only reader, if it can be fused into the current node.

        The value must not be kept, and the reader's other inputs must be computed already.
        """
        readers = self._readers[value]
        if value in self._kept or len(readers) != 1 or readers[0].device is not self.device:
            return None
        if len(readers[0].inputs) > _MOST_FUSED_INPUTS:
            return None
        others = (other for other in readers[0].inputs if other is not value)
        return readers[0] if all(other in self._originals for other in others) else None

    def fuse(self, node: Node[Operator]) -> Value:
        """Fuse a `sole_reader` into the current node. The caller must write the returned value."""
        self.fused[node] = self.node
        return node.outputs[0]

    def read(self, value: Value, layout: Layout = Layout.PLAIN) -> Buffer:
        """The buffer of an input, on this device and in this layout. It adds any conversion."""
        layout = layout.applied_to(value.spec)
        buffer, form = self._originals[value]
        key = value, self.device, layout
        if key in self._conversions:
            return self._conversions[key]
        if form.layout is not layout and value.size:
            buffer = self._transposed(buffer, value.spec, layout)
        if form.device is not self.device:
            buffer = self._transferred(buffer, value, cache=form.layout is layout)
        self._conversions[key] = buffer
        return buffer

    def _transposed(self, source: Buffer, spec: Spec, layout: Layout) -> Buffer:
        target = Buffer(Storage(source.storage.device, spec.nbytes), spec.dtype)
        batch, sizes = spec.shape[0], (spec.shape[1], math.prod(spec.shape[2:]))
        rows, columns = sizes if layout is Layout.CHANNELS_LAST else sizes[::-1]
        self.transpose(source, target, batch, rows, columns)
        return target

    def _transferred(self, source: Buffer, value: Value, cache: bool) -> Buffer:
        target = self.scratch(value.size, value.spec.dtype)
        with self.prepacking(*[value] * cache):
            self.copy(source, target, value.size)
        return target

    def write(
        self, value: Value, layout: Layout = Layout.PLAIN, over: Buffer | None = None
    ) -> Buffer:
        """The buffer for an output. `over` is an input that the kernel may overwrite with it."""
        form = Form(value.spec, self.device, layout.applied_to(value.spec))
        buffer = self._define(value, form)
        buffer.storage.may_reuse = over.storage if over else None
        return buffer

    def update(self, old: Value, new: Value, layout: Layout = Layout.PLAIN) -> Buffer:
        """An output that starts with an input's contents. In place, that costs nothing."""
        source = self.read(old, layout)
        target = self.write(new, layout, over=source)
        self.copy(source, target, old.size)
        return target

    def write_known(self, value: Value) -> None:
        """Write an output whose contents `infer` has already given."""
        if value.is_needed:
            contents = np.array(value.spec.known, value.spec.dtype)
            self.copy(self.table(contents), self.write(value), value.size)

    def scratch(self, count: int, dtype: DType = FLOAT32) -> Buffer:
        """An uninitialised buffer, which lives from the first step that uses it to the last."""
        return Buffer(Storage(self.device, count * dtype.itemsize), dtype)

    def table(self, contents: Array) -> Buffer:
        """A read-only buffer with these contents."""
        return Buffer(Storage(self.device, contents.nbytes, constant=contents), contents.dtype)

    def copy(self, source: Buffer, target: Buffer, count: int) -> None:
        self.steps.append(Move((source, target), count * source.dtype.itemsize, self.node))

    def transpose(
        self, source: Buffer, target: Buffer, batch: int, rows: int, columns: int
    ) -> None:
        """Turn float32 [batch, rows, columns] into [batch, columns, rows]."""
        launch = source.storage.device.transpose(source, target, batch, rows, columns)
        self.steps.append(launch._replace(node=self.node))

    def launch(self, kernel: Any, grid: Any, *arguments: Any) -> None:
        """Call a kernel of this device. Tuples among the arguments are flattened."""
        self.steps.append(Launch(self.device, kernel, grid, tuple(flatten(arguments)), self.node))

    @contextmanager
    def prepacking(self, *sources: Value) -> Iterator[None]:
        """Mark the steps in this block as prepacking: they read only these values.

        They may write only their own scratch buffers. If the net never writes the values, the steps
        run once, and again when a value has changed. Otherwise they run every time.
        """
        if self._is_prepacking or not sources or not all(value.is_read_only for value in sources):
            yield
            return
        outer = self.steps, self._conversions
        self.steps, self._conversions, self._is_prepacking = [], {}, True
        yield
        if self.steps:
            storages = [self._originals[value][0].storage for value in sources]
            self.prepackings.append(Prepacking(storages, self.steps))
        (self.steps, self._conversions), self._is_prepacking = outer, False
