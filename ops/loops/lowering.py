"""Lowering a scan: its body is compiled once, and repeated within the segment's native call."""

from collections.abc import Iterable

import numpy as np

from blobgraph.backends.interface import (
    Buffer,
    Form,
    Launch,
    Repetition,
    Storage,
    View,
    Window,
    storages_of,
)
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import ANY_DEVICE, any_dtype, tuned
from blobgraph.compiler.passes import optimize
from blobgraph.compiler.segment import lower_trace
from blobgraph.compiler.steps import LoopEnd, LoopStart, Step
from blobgraph.compiler.trace import Node, Placed, Value, trace_segment
from blobgraph.graph.spec import INT32, Array, dense_strides
from blobgraph.ops.loops.scan import Known, Loop, final, stacked
from blobgraph.sizes import sizing


@tuned(ANY_DEVICE, Known, when=any_dtype, takes_empty=True)
def known(b: Builder, node: Node[Known]) -> None:
    b.write_known(node.outputs[0])


@tuned(ANY_DEVICE, Loop, when=any_dtype, takes_empty=True)
def loop(b: Builder, node: Node[Loop]) -> None:
    if node.op.scan.steps:
        _LoopLowering(b, node).lower()
        return
    inputs = dict(zip(node.op.input_names, node.inputs))
    initial = {final(carry.name): inputs.get(carry.initial) for carry in node.op.scan.carries}
    for name, value in zip(node.op.output_names, node.outputs):
        if source := initial.get(name):
            b.update(source, value)
        else:
            b.write_empty(value)


@sizing
def _positions(steps: int) -> Array:
    return np.arange(steps, dtype=INT32)


class _LoopLowering:
    """The body has a builder of its own. It reaches sequences and stacks through windows."""

    def __init__(self, b: Builder, node: Node[Loop]) -> None:
        self._b, self._node, self._scan = b, node, node.op.scan
        op, scan = node.op, node.op.scan
        self._outer = dict(zip(op.input_names + op.output_names, node.inputs + node.outputs))
        self._results = [name for name in scan.results if self._outer[stacked(name)].is_needed]
        self._trace = trace = trace_segment(
            (Placed(each, b.device) for each in scan.body), self._form, ""
        )
        self._values = {value.name: value for value in trace.inputs} | trace.outputs
        wanted = [*self._results, *(carry.next for carry in scan.carries)]
        for name in wanted:
            if name not in self._values:
                self._values[name] = Value(name, scan.specs[name])
                trace.inputs[self._values[name]] = self._form(name)
        trace.outputs = {name: trace.outputs[name] for name in wanted if name in trace.outputs}
        for inner in trace.nodes:
            inner.part_of = node
        optimize(trace)
        self._body = Builder(trace)
        self._body.device, self._body.node = b.device, node
        self._windows: dict[Storage, Window] = {}
        self._invariants: list[Value] = []

    def _form(self, name: str) -> Form:
        return Form(self._scan.specs[name], self._b.device)

    def lower(self) -> None:
        b, body, scan = self._b, self._body, self._scan
        states = {carry.name: self._start(carry.name, carry.initial) for carry in scan.carries}
        self._define_inputs(states)
        lower_trace(body, self._trace)
        body.device, body.node = b.device, self._node
        for name in self._results:
            self._store(self._values[name], b.write(self._outer[stacked(name)]), is_stack=True)
        self._hand_on(states)

        # A kernel that refuses is explained by running the loop again in NumPy.
        steps = [s._replace(node=self._node) if isinstance(s, Launch) else s for s in body.steps]
        lasting = [*states.values(), *(window.first for window in self._windows.values())]
        lasting += [b.original(value)[0] for value in self._node.inputs]
        lasting += [b.view(value).buffer for value in self._invariants]
        lasting += self._prepack_before(steps)
        repetition = Repetition(scan.steps, self._windows, states.get(scan.condition))
        b.steps += [LoopStart(tuple(lasting), repetition, self._node), *steps]
        b.steps.append(LoopEnd(tuple(lasting), self._node))

    def _start(self, name: str, initial: str) -> Buffer:
        """A carry lies in its final value all along."""
        b, value = self._b, self._outer[final(name)]
        if initial:
            source = b.read(self._outer[initial])
            b.copy(source, state := b.write(value), value.size)
            return state
        return b.write(value)

    def _define_inputs(self, states: dict[str, Buffer]) -> None:
        b, scan = self._b, self._scan
        read = {value for node in self._trace.nodes for value in node.reads}
        read.update(
            self._values[name] for name in (*self._results, *(c.next for c in scan.carries))
        )
        for value in filter(read.__contains__, self._trace.inputs):
            if value.name in states:
                buffer = states[value.name]
            elif value.name == scan.counter:
                buffer = self._load(value, b.table(_positions(scan.steps)))
            elif value.name in scan.sequences:
                buffer = self._load(value, b.read(self._outer[stacked(value.name)]))
            else:
                self._invariants.append(self._outer[value.name])
                self._body.define_view(value, b.view(self._outer[value.name]))
                value.is_read_only = True
                continue
            self._body.define_view(value, View(buffer, dense_strides(value.shape)))

    def _window(self, value: Value, stack: Buffer) -> Window:
        """The value's place in a stack of all steps."""
        if self._scan.reverse:
            return Window(stack + (self._scan.steps - 1) * value.size, -value.spec.nbytes)
        return Window(stack, value.spec.nbytes)

    def _open(self, value: Value, window: Window) -> Buffer:
        buffer = self._body.scratch(value.size, value.spec.dtype)
        self._windows[buffer.storage] = window
        return buffer

    def _suits_kernels(self, window: Window) -> bool:
        return window.stride % self._b.device.least_alignment == 0

    def _load(self, value: Value, stack: Buffer) -> Buffer:
        source = self._open(value, window := self._window(value, stack))
        if self._suits_kernels(window):
            return source
        self._body.copy(source, aligned := self._body.scratch(value.size, source.dtype), value.size)
        return aligned

    def _store(self, value: Value, target: Buffer, is_stack: bool) -> None:
        """If it can, the kernel that computes the value writes it straight to its place."""
        source = self._body.read(value)
        window = self._window(value, target) if is_stack else Window(target, 0)
        is_placed = value in self._trace.inputs or source.storage in self._windows
        if is_placed or not self._suits_kernels(window):
            self._body.copy(source, self._open(value, window), value.size)
        else:
            self._windows[source.storage], source.storage.may_reuse = window, ()

    def _hand_on(self, states: dict[str, Buffer]) -> None:
        """All carries change at once, although one may take what another holds."""
        body, copies = self._body, []
        for name, following, _ in self._scan.carries:
            value = self._values[following]
            if name not in self._values:
                self._store(value, states[name], is_stack=False)
                continue
            source = body.read(value)
            if following in states:
                body.copy(source, source := body.scratch(value.size, source.dtype), value.size)
            copies.append((source, states[name], value.size))
        for copy in copies:
            body.copy(*copy)

    def _prepack_before(self, steps: Iterable[Step]) -> list[Buffer]:
        """Weights are prepacked before the loop, or even before the run. Returns the results."""
        b, own = self._b, list[Step]()
        values = {b.original(value)[0].storage: value for value in self._invariants}
        for sources, prepacking in self._body.prepackings:
            are_values = all(storage in values for storage in sources)
            with b.prepacking(*(values[storage] for storage in sources if are_values)):
                b.steps += prepacking
            own += prepacking
        used = {storage for step in steps for storage in storages_of(step)}
        arguments = (argument for step in own for argument in step.arguments)
        return [each for each in arguments if isinstance(each, Buffer) and each.storage in used]
