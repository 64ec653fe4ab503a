"""Computing only the slice of a value that is picked, such as a classifier's first token.

The gradient of that value is zero but for the same slice, so the backward pass narrows too.
"""

from blobgraph.compiler.expansion import make
from blobgraph.compiler.trace import Node, Trace, Value, are_known
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Spec
from blobgraph.proto.dtypes import is_float

_Node = Node[Operator]
_Slice = tuple[int, int]
"""An axis, counted from the end, and an index along it."""
_Plan = dict[_Node, tuple[_Slice, list[int]]]
"""For each node that computes only a slice: that, and the inputs of which it needs the same."""


def narrow_gradients(trace: Trace) -> None:
    """A gradient operator is linear, so rows of zeros add nothing to any of its results."""
    nodes: list[_Node] = []
    sparse: dict[Value, tuple[_Slice, Value]] = {}
    """The values that are zero but for a slice, each with that slice."""

    def widen(node: _Node, small: Value, whole: Value, part: _Slice) -> None:
        sparse[whole], like = (part, small), Value("its shape", whole.spec)
        op = make("SliceGradient", ["x", "dy"], ["dx"], **_bounds(whole, part))
        nodes.append(Node(op, node.device, [like, small], [whole], part_of=node))

    for node in trace.nodes:
        if (part := node.op.filled_slice(*_specs(node))) and _has_kernels(node):
            small, (whole,) = node.inputs[-1], node.outputs
            if small.spec.ndim < whole.spec.ndim:
                nodes.append(_part(node, "ExpandDims", small, dims=[part[0] + whole.spec.ndim]))
                small = nodes[-1].outputs[0]
            widen(node, small, whole, part)
            continue
        linear = _linear_inputs(node) if sparse else []
        parts = {sparse[value][0] if value in sparse else None for value in linear}
        part = parts.pop() if len(parts) == 1 and _has_kernels(node) else None
        positions = node.op.sliced_with_result(part[0], *_specs(node)) if part else []
        if not (part and {*linear} <= {node.inputs[at] for at in positions}):
            nodes.append(node)
            continue
        for at in positions:
            if (value := node.inputs[at]) not in linear:
                nodes.append(_part(node, "Slice", value, **_bounds(value, part)))
            node.inputs[at] = sparse[value][1] if value in linear else nodes[-1].outputs[0]
        nodes.append(node)
        for at, (whole, spec) in enumerate(zip(node.outputs[:], _inferred(node))):
            if spec.shape != whole.shape:
                node.outputs[at] = Value(
                    f"a slice of {whole.name}", spec, is_needed=whole.is_needed
                )
                widen(node, node.outputs[at], whole, part)
    trace.nodes = nodes


def _has_kernels(node: _Node) -> bool:
    """Then widening its results is traced, and does not read the stand-in for their shape."""
    return all(is_float(value.spec.dtype) and value.size for value in node.outputs)


def _linear_inputs(node: _Node) -> list[Value]:
    if node.type == "Sum":
        return node.inputs[:]
    schema, inputs = node.op.schema(), node.inputs if node.type.endswith("Gradient") else []
    return [x for at, x in enumerate(inputs) if schema.input_at(at).name in ("dc", "dy")]


def narrow_to_picked_slices(trace: Trace) -> None:
    picks = {node: part for node in trace.nodes if (part := node.op.picked_slice(*_specs(node)))}
    plan, nodes, narrowed = _plan(trace, picks) if picks else {}, [], set[Value]()
    for node in trace.nodes:
        if node in plan:
            part, positions = plan[node]
            for at in (at for at in positions if node.inputs[at] not in narrowed):
                whole = node.inputs[at]
                nodes.append(_part(node, "Slice", whole, **_bounds(whole, part)))
                node.inputs[at] = nodes[-1].outputs[0]
            for value, spec in zip(node.outputs, _inferred(node), strict=True):
                value.name, value.spec = f"a slice of {value.name}", spec
            narrowed.update(node.outputs)
        is_done = node in picks and node.inputs[0] in narrowed
        nodes.append(_passing_on(node, picks[node][0]) if is_done else node)
    trace.nodes = nodes


def _plan(trace: Trace, picks: dict[_Node, _Slice]) -> _Plan:
    wanted: dict[Value, set[_Slice | None]] = {value: {None} for value in trace.outputs.values()}
    plan: _Plan = {}
    for node in reversed(trace.nodes):
        if node.outputs and are_known(node.outputs):
            continue  # it reads nothing
        part, positions = picks.get(node), [0]
        asked = {each for value in node.outputs for each in wanted.get(value, ())}
        if not part and len(asked) == 1 and not node.type.endswith("Gradient"):
            (part,) = asked
            positions = node.op.sliced_with_result(part[0], *_specs(node)) if part else []
            if part and positions:
                plan[node] = part, positions
        for at, value in enumerate(node.inputs):
            wanted.setdefault(value, set()).add(part if at in positions else None)
    return plan


def _passing_on(picker: _Node, axis: int) -> _Node:
    """In place of a node whose input is by now just the slice that it picks."""
    x, (y,) = picker.inputs[0], picker.outputs
    squeezing = {"dims": [axis + x.spec.ndim]} if y.spec.ndim < x.spec.ndim else {}
    op = make("Squeeze" if squeezing else "Copy", ["x"], ["y"], **squeezing)
    return Node(op, picker.device, [x], [y], part_of=picker)


def _bounds(value: Value, part: _Slice) -> dict[str, list[int]]:
    axis, start = part[0] + value.spec.ndim, part[1] - (part[1] < 0)  # -1 is the end for Slice
    return {"starts": [*[0] * axis, start], "ends": [*[-1] * axis, start + 1]}


def _part(whole: _Node, kind: str, x: Value, **arguments: list[int]) -> _Node:
    node = Node(make(kind, ["x"], ["y"], **arguments), whole.device, [x], [], part_of=whole)
    node.outputs.extend(Value(f"{kind} of {x.name}", spec) for spec in _inferred(node))
    return node


def _specs(node: _Node) -> list[Spec]:
    return [value.spec.unquantized() for value in node.inputs]


def _inferred(node: _Node) -> tuple[Spec, ...]:
    return node.op.output_specs(_specs(node)) or ()
