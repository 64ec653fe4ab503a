"""What the compiler made of a segment, as plain data. `view/explanations.py` shows it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from blobgraph.backends.interface import Device, Form, Launch, Storage, storages_of
from blobgraph.compiler.linking import is_idle
from blobgraph.compiler.lowering import PLAIN, why_no_kernel
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.compiler.steps import HostCall, LoopEnd, LoopStart, Move, PlainCall, Step, windows_of
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator
from blobgraph.sizes import FIXED, Sizes


class OperatorFacts(NamedTuple):
    op: Operator
    kernel: str
    outputs: dict[str, Form]
    """The outputs that are stored. A fused intermediate result is not."""
    steps: list[str]
    notes: list[str]
    fused_into: Operator | None = None


class StorageFacts(NamedTuple):
    blob: str | None
    """None for a scratch buffer."""
    writer: Operator | None
    nbytes: int
    place: str


class SegmentFacts(NamedTuple):
    operators: list[OperatorFacts]
    storages: list[StorageFacts]
    arena_sizes: dict[Device, int]


def explain_segment(segment: CompiledSegment) -> SegmentFacts:
    steps = defaultdict[object, list[str]](list)
    for step, is_prepacking in _steps_of(segment):
        steps[step.node and step.node.whole].append(
            _step_name(step) + " (prepacking)" * is_prepacking
        )
    copies = copies_between_devices(segment)
    operators = [_operator_facts(segment, n, steps[n], copies[n]) for n in segment.nodes]
    return SegmentFacts(operators, list(_storage_facts(segment)), segment.memory.arena_sizes)


def _steps_of(segment: CompiledSegment, sizes: Sizes = FIXED) -> Iterator[tuple[Step, bool]]:
    """The steps that do something, and whether each runs only when the weights have changed."""
    prepacking = {id(step): step for prepacker in segment.prepackers for step in prepacker.steps}
    yield from ((step, True) for step in sizes([*prepacking.values()]))
    for step in sizes(segment.builder.steps):
        if not (is_idle(step, segment.memory.owner) or isinstance(step, LoopEnd)):
            yield step, False


def _step_name(step: Step) -> str:
    if isinstance(step, Launch):
        return step.device.kernel_name(step.kernel)
    return {Move: "copy", PlainCall: "NumPy", HostCall: "Python", LoopStart: "loop"}[type(step)]


def describe_copy(nbytes: int, source: Device, target: Device) -> str:
    return f"copies {nbytes:,} B {source.kind} to {target.kind}"


def copies_between_devices(
    segment: CompiledSegment, sizes: Sizes = FIXED
) -> dict[object, list[str]]:
    """For each node, descriptions of the copies between devices that it causes."""
    notes = defaultdict[object, list[str]](list)
    for step, is_prepacking in _steps_of(segment, sizes):
        if isinstance(step, Move):
            source, target = (buffer.storage.device for buffer in step.arguments)
            if source is not target:
                when = " when changed" * is_prepacking
                notes[step.node and step.node.whole].append(
                    describe_copy(step.nbytes, source, target) + when
                )
    return notes


def _operator_facts(
    segment: CompiledSegment, node: Node[Operator], steps: list[str], copies: list[str]
) -> OperatorFacts:
    builder = segment.builder
    values = *node.outputs, *segment.declared_outputs[node]
    outputs = {v.name: builder.original(v)[1] for v in values if builder.is_written(v)}
    if node in segment.fused:
        anchor = anchor_node.op if (anchor_node := segment.fused[node]) else None
        return OperatorFacts(node.op, "fused", outputs, steps, copies, anchor)
    if node not in segment.kernels:
        return OperatorFacts(node.op, "not needed", {}, [], ["nothing reads or keeps its results"])
    kernel = segment.kernels[node]
    if not kernel.startswith(node.device.kind):
        place = "in NumPy" if kernel == PLAIN else "on the host"
        copies = [f"runs {place}, as {why_no_kernel(node)}", *copies]
    return OperatorFacts(node.op, kernel, outputs, steps, copies)


def _storage_facts(segment: CompiledSegment) -> Iterator[StorageFacts]:
    """Every storage that is not an input, in the order of first use."""
    writers: dict[Storage, Operator | None] = {}
    for step, _ in _steps_of(segment):
        for storage in storages_of(step):
            writers.setdefault(storage, step.node.whole.op if step.node else None)
    places = {storage: f'tensor "{name}"' for name, storage in segment.inputs.items()}
    places |= {storage: f'tensor "{name}"' for name, storage in segment.memory.results.items()}
    places |= {storage: f"arena at {at:,}" for storage, at in segment.memory.offsets.items()}
    places |= dict.fromkeys(segment.constants, "constant")
    places |= dict.fromkeys(windows_of(segment.builder.steps), "a loop's inputs or outputs")
    for prepacker in segment.prepackers:
        places |= dict.fromkeys(prepacker.results, f'prepacked, with "{prepacker.sources[0].blob}"')
        places |= dict.fromkeys(prepacker.transients, "only while prepacking")
    inputs = set(segment.inputs.values())
    for storage, writer in writers.items():
        if storage not in inputs:
            owner = segment.memory.owner(storage)
            place = places[owner] + ", in place" * (owner is not storage)
            yield StorageFacts(storage.blob, writer, storage.nbytes, place)
