"""Computing only the slice of a value that is picked, such as a classifier's first token."""

from blobgraph.compiler.expansion import make
from blobgraph.compiler.trace import Node, Trace, Value, are_known
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Spec

_Slice = tuple[int, int]
"""An axis, counted from the end, and an index along it."""
_Plan = dict[Node[Operator], tuple[_Slice, list[int]]]
"""For each node that computes only a slice: that, and the inputs of which it needs the same."""


def narrow_to_picked_slices(trace: Trace) -> None:
    picks = {node: part for node in trace.nodes if (part := node.op.picked_slice(*_specs(node)))}
    plan, nodes, narrowed = _plan(trace, picks) if picks else {}, [], set[Value]()
    for node in trace.nodes:
        if node in plan:
            part, positions = plan[node]
            for at in (at for at in positions if node.inputs[at] not in narrowed):
                nodes.append(_cutting(node, node.inputs[at], part))
                node.inputs[at] = nodes[-1].outputs[0]
            narrowed.add(_infer_anew(node).outputs[0])
        is_done = node in picks and node.inputs[0] in narrowed
        nodes.append(_dropping(node, picks[node][0]) if is_done else node)
    trace.nodes = nodes


def _specs(node: Node[Operator]) -> list[Spec]:
    return [value.spec for value in node.inputs]


def _plan(trace: Trace, picks: dict[Node[Operator], _Slice]) -> _Plan:
    wanted: dict[Value, set[_Slice | None]] = {value: {None} for value in trace.outputs.values()}
    plan: _Plan = {}
    for node in reversed(trace.nodes):
        if node.outputs and are_known(node.outputs):
            continue  # it reads nothing
        part, positions = picks.get(node), [0]
        asked = wanted.get(node.outputs[0], set()) if node.outputs else set()
        if not part and len(asked) == 1 and not any(y.is_needed for y in node.outputs[1:]):
            (part,) = asked
            positions = node.op.sliced_with_result(part[0], *_specs(node)) if part else []
            if part and positions:
                plan[node] = part, positions
        for at, value in enumerate(node.inputs):
            wanted.setdefault(value, set()).add(part if at in positions else None)
    return plan


def _dropping(picker: Node[Operator], axis: int) -> Node[Operator]:
    op = make("Squeeze", ["x"], ["y"], dims=[axis + picker.inputs[0].spec.ndim])
    return Node(op, picker.device, picker.inputs[:1], picker.outputs, part_of=picker)


def _cutting(reader: Node[Operator], value: Value, part: _Slice) -> Node[Operator]:
    axis, start = part[0] + value.spec.ndim, part[1] - (part[1] < 0)  # -1 is the end for Slice
    op = make("Slice", ["x"], ["y"], starts=[*[0] * axis, start], ends=[*[-1] * axis, start + 1])
    result = Value(f"a slice of {value.name}", value.spec)
    return _infer_anew(Node(op, reader.device, [value], [result], part_of=reader))


def _infer_anew(node: Node[Operator]) -> Node[Operator]:
    specs = node.op.output_specs(_specs(node))
    for value, spec in zip(node.outputs, specs or (), strict=True):
        value.spec = spec
    return node
