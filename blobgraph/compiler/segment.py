"""Compiling a segment: consecutive operators whose shapes all follow from the inputs' shapes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from blobgraph.backends.interface import (
    Buffer,
    Device,
    Linker,
    Memory,
    Storage,
    allocate,
    storages_of,
)
from blobgraph.compiler.batching import batch_launches
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.emitting import lower_group
from blobgraph.compiler.linking import compile_steps
from blobgraph.compiler.lowering import lower
from blobgraph.compiler.memory import MemoryPlan
from blobgraph.compiler.passes import optimize
from blobgraph.compiler.prepacking import Prepacker
from blobgraph.compiler.steps import Move
from blobgraph.compiler.trace import Group, Node, Pattern, Trace, Value
from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Spec
from blobgraph.locks import cached_property
from blobgraph.sizes import Sizes, is_variable

_BYTE = np.dtype(np.uint8)


class CompiledSegment:
    """A segment's steps for inputs of certain forms. It holds no blob's memory and no addresses.

    The forms may have variable sizes, and so then may all else in it. The `dropped` blobs need not
    outlive the segment.
    """

    def __init__(self, trace: Trace, dropped: Iterable[str], net_name: str) -> None:
        self.net_name, self.dropped = net_name, list(dropped)
        self.nodes = list(trace.nodes)
        """One for each operator in the net's order, including those that the passes remove."""
        self.declared_outputs = {node: list(node.outputs) for node in self.nodes}
        """Passes may give a node others, such as a slice of one, or one in float32."""
        forms = [(value.name, form) for value, form in trace.inputs.items()]

        self._optimize(trace)
        self.builder = Builder(trace)
        self.kernels = _of_whole_operators(lower_trace(self.builder, trace, net_name), trace)
        fused = ((node, anchor and anchor.whole) for node, anchor in self.builder.fused.items())
        self.fused = {
            node.whole: to
            for node, to in fused
            if to is not node.whole and not (node.part_of and node.whole in self.kernels)
        }
        """The net's operators that need no steps, each with the one that does its work."""
        self.builder.steps = batch_launches(self.builder.steps)
        self.inputs = {value.name: self._storage_of(value) for value in trace.inputs}
        self.output_forms = {n: self.builder.original(v)[1] for n, v in trace.outputs.items()}

        used = {storage: None for step in self.builder.steps for storage in storages_of(step)}
        prepackers = (Prepacker(prepacking, used) for prepacking in self.builder.prepackings)
        self.prepackers = [prepacker for prepacker in prepackers if prepacker.results]
        self.constants = [storage for storage in used if storage.constant is not None]
        self._variable_constants = [s for s in self.constants if is_variable(s.constant)]
        self.fixed_constants = {
            s: _upload(s.device, s.constant) for s in self.constants if not is_variable(s.constant)
        }
        self.memory = self._plan_memory(trace)
        self.can_repeat = all(self.output_forms.get(name, form) == form for name, form in forms)
        """Whether it can run again at once: no input's shape, device or layout has changed."""
        self.variable_outputs = {name for name, f in self.output_forms.items() if is_variable(f)}

    def _optimize(self, trace: Trace) -> None:
        for name in self.dropped:
            del trace.outputs[name]
        optimize(trace)

    def _storage_of(self, value: Value) -> Storage:
        return self.builder.original(value)[0].storage

    def _plan_memory(self, trace: Trace) -> MemoryPlan:
        outputs = {name: self._storage_of(value) for name, value in trace.outputs.items()}
        prepacked = frozenset(s for prepacker in self.prepackers for s in prepacker.results)
        plan = MemoryPlan(self.builder.steps, self.inputs, outputs, prepacked)
        self.builder.steps += batch_launches(
            [
                Move(
                    (Buffer(result, _BYTE), Buffer(target, _BYTE)), target.nbytes, self.builder.node
                )
                for result, target in plan.write_backs
            ]
        )
        return plan

    @cached_property
    def link(self) -> Linker:
        """The first use of this loads or compiles the kernels' machine code."""
        return compile_steps(self.builder.steps, self.memory.owner, self.net_name)

    def prepare_to_link(self) -> None:
        """Load or compile the kernels' machine code, and settle all that binding asks of sizes."""
        _ = self.link, [prepacker.link for prepacker in self.prepackers]

    def variable_constants(self, sizes: Sizes) -> dict[Storage, Memory]:
        return {s: _upload(s.device, sizes(s.constant)) for s in self._variable_constants}


def _of_whole_operators(
    kernels: dict[Node[Operator], str], trace: Trace
) -> dict[Node[Operator], str]:
    """An operator that others have replaced is "expanded", unless one of them does its products."""
    remaining = set(trace.nodes)
    names = {
        node.whole: kernel if node.whole in remaining else f"{node.device.kind} expanded"
        for node, kernel in kernels.items()
    }
    for node, kernel in kernels.items():
        if node.part_of and node.precision != "float32":
            name = kernel if node.part_of is node.whole else f"{node.device.kind} expanded"
            names[node.whole] = f"{name} in {node.precision}"
    return names


def lower_trace(b: Builder, trace: Trace, net_name: str = "") -> dict[Node[Operator], str]:
    """Add each node's steps to the builder. Returns the names of their kernels."""
    kernels: dict[Node[Operator], str] = {}
    for node in trace.nodes:
        try:
            if node in trace.groups:
                kernels |= _lower_group(b, trace.groups[node])
            elif node in trace.patterns:
                kernels[node] = _lower_pattern(b, trace.patterns[node])
            elif not node.formula and node not in b.fused:
                kernels[node] = lower(b, node)
        except Error as error:
            raise node.blame(error, net_name) from None
    b.drop_unread_results()
    return {node: kernel for node, kernel in kernels.items() if not node.is_conversion}


def _lower_group(b: Builder, group: Group) -> dict[Node[Operator], str]:
    """Lower those of its nodes that no hand-written kernel has fused."""
    if not (nodes := [node for node in group.nodes if node not in b.fused]):
        return {}
    anchor = next((node for node in nodes if not node.is_conversion), nodes[0])
    b.node, b.device = anchor, group.device
    b.fused |= {node: anchor for node in nodes if node is not anchor}
    with b.folding(anchor):
        lower_group(b, nodes)
    return {anchor: f"{group.device.kind} generated"}


def _lower_pattern(b: Builder, pattern: Pattern) -> str:
    b.node, b.device = pattern.anchor, pattern.anchor.device
    pattern.lower(b)
    return f"{b.device.kind} {pattern.name}"


def _upload(device: Device, contents: Any) -> Memory:
    memory = allocate(device, contents.nbytes, "a table")
    device.upload(memory.view(Spec.of(contents)), contents)
    return memory
