"""Replacing composite operators by their parts."""

from collections.abc import Iterator, Sequence

from blobgraph.compiler.expansion import make
from blobgraph.compiler.lowering import expansion_of
from blobgraph.compiler.packs import Pack, Unpack
from blobgraph.compiler.trace import Node, Trace, Value
from blobgraph.graph.operator import Operator

_Packed = dict[Value, list[Value]]


def expand_composites(trace: Trace) -> None:
    packed: _Packed = {}
    trace.nodes = [part for node in trace.nodes for part in _parts(node, packed)]


def _parts(node: Node[Operator], packed: _Packed) -> Iterator[Node[Operator]]:
    if (expansion := expansion_of(node)) is None:
        yield node
        return
    values = dict(zip(expansion.inputs, node.inputs))
    results = dict(zip(expansion.outputs, node.outputs))
    for op in expansion.ops:
        inputs = [values[name] for name in op.input_names]
        # The names differ from those of blobs, whose tensors they could otherwise take over.
        outputs = [
            results.get(name) or Value(f"{name} in {node.type}", expansion.specs[name])
            for name in op.output_names
        ]
        if isinstance(op, Pack):
            packed[outputs[0]] = inputs[1:]
        if isinstance(op, Unpack) and _are_alike(packed.get(inputs[0], ()), outputs):
            outputs = packed.get(inputs[0], [])
        else:
            yield from _parts(Node(op, node.device, inputs, outputs, part_of=node), packed)
        values.update(zip(op.output_names, outputs))
    for name, output in zip(expansion.outputs, node.outputs):
        if values[name] is not output:
            copy = make("Copy", [name], [output.name])
            yield Node(copy, node.device, [values[name]], [output], part_of=node)


def _are_alike(first: Sequence[Value], second: Sequence[Value]) -> bool:
    return [value.spec for value in first] == [value.spec for value in second]
