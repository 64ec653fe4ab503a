"""What a tuned kernel uses to turn a node into steps."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import (
    Buffer,
    Device,
    Form,
    Launch,
    Layout,
    Storage,
    View,
    storages_of,
)
from blobgraph.backends.loops import Nest
from blobgraph.compiler.expressions.expression import Expression
from blobgraph.compiler.expressions.indexing import joined
from blobgraph.compiler.expressions.nests import Access, Kernel, Statement
from blobgraph.compiler.steps import Move, Step, flatten
from blobgraph.compiler.trace import Node, Trace, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, Array, DType, Shape, Spec
from blobgraph.proto.dtypes import is_half
from blobgraph.sizes import example, is_same_shape, sizing

_EPILOGUE_REACH = 12  # steps
_MOST_FUSED_INPUTS = 32  # keeps `sole_reader` from being quadratic in a long sum


class Prepacking(NamedTuple):
    """Steps that need to run only when one of their sources has changed."""

    sources: list[Storage]
    steps: list[Step]


class Offer(NamedTuple):
    """A launch whose kernel can apply a generated epilogue to each block of its result."""

    launch: Launch
    result: Buffer
    rows: int
    columns: int


class Builder:
    """Collects steps, and converts values to the device and layout that each kernel asks for."""

    def __init__(self, trace: Trace) -> None:
        self.device: Device = HOST
        self.node: Node[Operator] | None = None
        self.steps: list[Step] = []
        self.prepackings: list[Prepacking] = []
        self._is_prepacking = False
        self._folded: dict[Value, Prepacking] = {}
        self._folders = {y: node for node in trace.nodes if node.is_folded for y in node.outputs}
        self._homes = trace.homes
        self._reserved: dict[Value, View] = {}
        """The concatenations of which a part has been written."""
        self.offers: list[Offer] = []
        self._optional: set[Storage] = set()
        """The results that their kernels need not store."""
        self._originals: dict[Value, tuple[Buffer, Form]] = {}
        self._strides: dict[Value, Shape] = {}
        """For the values that are views into other values' memory, and do not lie densely."""
        self._conversions: dict[tuple[Value, Device, Layout], Buffer] = {}
        self.fused: dict[Node[Operator], Node[Operator] | None] = {}
        """Nodes that need no steps of their own, each with the node that does its work."""
        for anchor, pattern in reversed(trace.patterns.items()):
            self.fused |= {node: anchor for node in pattern.nodes if node is not anchor}
        self._kept = set(trace.outputs.values())
        self._readers: dict[Value, list[Node[Operator]]] = defaultdict(list)
        for node in trace.nodes:
            for value in node.reads:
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

    def is_kept(self, value: Value) -> bool:
        return value in self._kept

    def exact_dtype(self, value: Value) -> DType:
        """Its own; or, if it is a weight that was only widened and rearranged, the original one."""
        node = self._folders.get(value)
        if not (node and node.formula) or value.spec.dtype != FLOAT32:
            return value.spec.dtype
        source = node.formula.results[node.outputs.index(value)]
        while source.kind in ("view", "reshape"):
            source = source.operands[0]
        if source.kind == "cast" and is_half(source.operands[0].dtype):
            return source.operands[0].dtype
        return self.exact_dtype(node.inputs[source.detail]) if source.kind == "input" else FLOAT32

    def is_used_beyond(self, value: Value, nodes: Collection[Node[Operator]]) -> bool:
        is_stored = value in self._kept or value in self._reserved
        return is_stored or any(reader not in nodes for reader in self._readers[value])

    def usual_layout(self, shape: Shape) -> Layout:
        """That of the latest tensor of this shape, which a new one is likely to meet."""
        if Layout.CHANNELS_LAST.applied_to(Spec(shape)) is Layout.PLAIN:
            return Layout.PLAIN
        forms = (form for _, form in reversed(self._originals.values()))
        return next((f.layout for f in forms if is_same_shape(f.spec.shape, shape)), Layout.PLAIN)

    def as_read_on(self, device: Device, value: Value) -> tuple[Buffer, Form] | None:
        """A dense copy that was made on this device, else the original if that is dense."""
        for layout in Layout:
            if buffer := self._conversions.get((value, device, layout)):
                return buffer, Form(Spec.of(value.spec), device, layout)
        return None if value in self._strides else self._originals.get(value)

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
        is_as_asked = form.layout is layout and value not in self._strides
        if not is_as_asked and value.size:
            buffer = self._rearranged(value, layout)
        if form.device is not self.device:
            buffer = self._transferred(buffer, value, cache=is_as_asked)
        self._conversions[key] = buffer
        return buffer

    def _rearranged(self, value: Value, layout: Layout) -> Buffer:
        (source, form), spec = self._originals[value], value.spec
        target, wanted = Buffer(Storage(form.device, spec.nbytes), spec.dtype), layout.strides(spec)
        order = sorted(range(spec.ndim), key=wanted.__getitem__)
        ends = (source, self._strides.get(value) or form.layout.strides(spec)), (target, wanted)
        self.copy_elements(
            *(Access(end, joined((spec.shape[a], own[a]) for a in order)) for end, own in ends)
        )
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
        buffer.storage.may_reuse = (over.storage,) if over else ()
        return buffer

    def view(self, value: Value) -> View:
        """For a kernel that takes any strides: an input as it lies, but on this device."""
        buffer, form = self._originals[value]
        # If a check fails, the message comes from the inputs, and only dense ones can be fetched.
        may_refuse = self.node and self.node.formula and self.node.formula.checks
        if form.device is self.device and value in self._strides and not may_refuse:
            return View(buffer, self._strides[value])
        return View(self.read(value, form.layout), form.layout.strides(value.spec))

    def write_view(self, value: Value, layout: Layout) -> View:
        """For a kernel that takes any strides: where to write an output."""
        view = self._reserve(value, layout)
        self.define_view(value, view)
        return view

    def write_rows(self, value: Value, layout: Layout, columns: int) -> tuple[Buffer, int] | None:
        """If an output can be written into a concatenation row by row: where, and how far apart."""
        if value not in self._homes:
            return None
        view, dense = self._reserve(value, layout), layout.strides(value.spec)
        axes = [pair for size, *pair in zip(value.shape, dense, view.strides) if size > 1]
        pitch = next((stride for own, stride in axes if own == columns), columns)
        if any(
            stride != (own if own < columns else own // columns * pitch) for own, stride in axes
        ):
            return None
        self.define_view(value, view)
        return view.buffer, pitch

    def _reserve(self, value: Value, layout: Layout) -> View:
        if value not in self._reserved:
            home = self._homes.get(value)
            if home and home.device is self.device:
                whole, strides = self._reserved[home.whole] = self._reserve(home.whole, layout)
                return View(whole + home.start * strides[home.axis], strides)
            form = Form(value.spec, self.device, layout.applied_to(value.spec))
            storage = Storage(self.device, value.spec.nbytes, value.name, form)
            return View(Buffer(storage, value.spec.dtype), layout.strides(value.spec))
        return self._reserved[value]

    def define_view(self, value: Value, view: View) -> None:
        """Let a value lie in memory that it need not fill. One that is kept must be all of it."""
        self._strides.pop(value, None)
        moving = [axis for axis, size in enumerate(value.shape) if size > 1]
        fitting = (
            layout.applied_to(value.spec)
            for layout in Layout
            if all(view.strides[axis] == layout.strides(value.spec)[axis] for axis in moving)
        )
        is_whole = view.buffer.storage.nbytes == value.spec.nbytes and not view.buffer.offset
        if (layout := next(fitting, None) if is_whole else None) is None:
            self._strides[value] = view.strides
            layout = Layout.CHANNELS_LAST if view.is_channels_last else Layout.PLAIN
        form = Form(value.spec, self.device, layout.applied_to(value.spec))
        self._originals[value] = view.buffer, form

    def update(self, old: Value, new: Value, layout: Layout = Layout.PLAIN) -> Buffer:
        """An output that starts with an input's contents. In place, that costs nothing."""
        assert old.spec.dtype == new.spec.dtype
        source = self.read(old, layout)
        target = self.write(new, layout, over=source)
        self.copy(source, target, old.size)
        return target

    def write_known(self, value: Value) -> None:
        """Write an output whose contents `infer` has already given."""
        if value.is_needed:
            contents = sizing(np.array)(value.spec.known, value.spec.dtype)
            self.copy(self.table(contents), self.write(value), value.size)

    def write_empty(self, value: Value) -> None:
        """Write an output without elements. The memory plan needs a step that has it."""
        self.copy(nothing := self.write(value), nothing, 0)

    def scratch(self, count: int, dtype: DType = FLOAT32) -> Buffer:
        """An uninitialised buffer, which lives from the first step that uses it to the last."""
        return Buffer(Storage(self.device, count * dtype.itemsize), dtype)

    def table(self, contents: Array) -> Buffer:
        """A read-only buffer with these contents, which a `sizing` function may have made."""
        storage = Storage(self.device, _bytes_in(contents), constant=contents)
        return Buffer(storage, example(contents).dtype)

    def copy(self, source: Buffer, target: Buffer, count: int) -> None:
        self.steps.append(Move((source, target), count * source.dtype.itemsize, self.node))

    def copy_elements(self, source: Access, target: Access) -> None:
        """Copy between any two ways through the memory of one device."""
        statement, device = Statement.copy(source, target), source.buffer.storage.device
        is_dense = target.runs in ((), ((statement.size, 1),))
        if is_dense and source.runs == target.runs:
            self.copy(source.buffer, target.buffer, statement.size)
        elif is_dense and (sizes := _as_transposition(source)):
            self.transpose(source.buffer, target.buffer, *sizes)
        else:
            self.generate(Kernel(statement).nest(), device)

    def convert(self, source: Buffer, target: Buffer, count: int) -> None:
        """Copy into a buffer of another dtype."""
        element, runs = Expression("input", (), source.dtype, detail=0), joined([(count, 1)])
        ends = [Access(source, runs)], Access(target, runs)
        self.generate(Kernel(Statement.of(element.cast(target.dtype), *ends)).nest())

    def clear(self, buffer: Buffer, count: int) -> None:
        self.generate(Kernel(Statement.clear(buffer, count)).nest())

    def generate(self, nest: Nest, device: Device | None = None) -> None:
        """Launch a generated kernel."""
        self.steps.append((device or self.device).generate(nest)._replace(node=self.node))

    def transpose(
        self, source: Buffer, target: Buffer, batch: int, rows: int, columns: int
    ) -> None:
        """Turn float32 [batch, rows, columns] into [batch, columns, rows]."""
        launch = source.storage.device.transpose(source, target, batch, rows, columns)
        self.steps.append(launch._replace(node=self.node))

    def launch(self, kernel: Any, grid: Any, *arguments: Any) -> None:
        """Call a kernel of this device. Tuples among the arguments are flattened."""
        self.steps.append(Launch(self.device, kernel, grid, tuple(flatten(arguments)), self.node))

    def offer_epilogue(
        self, result: Buffer, rows: int, columns: int, is_optional: bool = False
    ) -> None:
        """The last launch writes this matrix, and its last argument can be a generated epilogue.

        If the result `is_optional` and only the epilogue reads it, the kernel gets None instead.
        """
        launch = self.steps[-1]
        assert isinstance(launch, Launch)
        self.offers = [Offer(launch, result, rows, columns), *self.offers[:_EPILOGUE_REACH]]
        self._optional.update([result.storage] * is_optional)

    def take_offer(self, offer: Offer) -> bool:
        """Take the offered launch out of the steps, unless a later one needs its result."""
        for at in reversed(range(len(self.steps))[-_EPILOGUE_REACH:]):
            if (step := self.steps[at]) is offer.launch:
                del self.steps[at]
                return True
            if offer.result.storage in storages_of(step):
                break
        return False

    def drop_unread_results(self) -> None:
        """Once all steps are there: give no memory to optional results that no other step uses."""
        if not self._optional:
            return
        uses = Counter(storage for step in self.steps for storage in {*storages_of(step)})
        uses.update(self.original(value)[0].storage for value in self._kept)
        unread = {storage for storage in self._optional if uses[storage] == 1}
        for at, step in enumerate(self.steps):
            if isinstance(step, Launch) and unread.intersection(storages_of(step)):
                arguments = (
                    None if type(argument) is Buffer and argument.storage in unread else argument
                    for argument in step.arguments
                )
                self.steps[at] = step._replace(arguments=tuple(arguments))

    @contextmanager
    def prepacking(self, *sources: Value) -> Iterator[None]:
        """Mark the steps in this block as prepacking: they read only these values.

        They may write only their own scratch buffers. If the net never writes the values, the steps
        run once, and again when a value has changed. Otherwise they run every time.
        """
        if self._is_prepacking or not sources or not all(value.is_read_only for value in sources):
            yield
            return
        # Folded constants are computed again here, so that each prepacking stands by itself.
        earlier = [
            self._folded.get(v) or Prepacking([self.original(v)[0].storage], []) for v in sources
        ]
        steps = list({id(step): step for each in earlier for step in each.steps}.values())
        outer = self.steps, self._conversions
        self.steps, self._conversions, self._is_prepacking = steps, {}, True
        yield
        storages = list(dict.fromkeys(storage for each in earlier for storage in each.sources))
        self.prepackings.append(Prepacking(storages, self.steps))
        (self.steps, self._conversions), self._is_prepacking = outer, False

    @contextmanager
    def folding(self, node: Node[Operator]) -> Iterator[None]:
        """If the node is a folded constant, the steps in this block are prepacking."""
        with self.prepacking(*(node.reads if node.is_folded else ())):
            yield
        if node.is_folded:
            self._folded |= dict.fromkeys(node.outputs, self.prepackings[-1])


@sizing
def _bytes_in(contents: Array) -> int:
    return contents.nbytes


def _as_transposition(source: Access) -> tuple[int, int, int] | None:
    """The batch, the rows and the columns, if this goes down the columns of float32 matrices."""
    if source.buffer.dtype != FLOAT32 or len(source.runs) not in (2, 3):
        return None
    (rows, row_stride), (columns, column_stride), *outer = source.runs
    batch, matrix = outer[0] if outer else (1, rows * columns)
    is_dense = (row_stride, column_stride, matrix) == (columns, 1, rows * columns)
    return (batch, rows, columns) if is_dense else None
