"""Moving products out of a scan, where one for all steps can replace one in each.

A product can move unless its result comes back to it through a carry. The input product of a
stacked layer is such a one. The scan then falls into the loops before and after the product.
Dropout moves in the same way, since each call of it returns to Python for a random key.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from blobgraph.compiler.expansion import make
from blobgraph.graph.dataflow import live_operators
from blobgraph.graph.operator import Operator
from blobgraph.ops.loops.scan import Carry, Loop, Scan, stacked
from blobgraph.ops.math.products import MatMul
from blobgraph.ops.nn.dense import FC, FCGradient, FCTransposedGradient
from blobgraph.ops.nn.dropout import Dropout
from blobgraph.ops.sparse.indexing import SparseToDense

Part = Operator | Carry


class _InputGradient(MatMul):
    """The dx of an FC, from dy, w and x."""


def split_gradient(op: FCGradient) -> list[Operator]:
    """Two operators for one: the weights' gradients can wait for the loop's end, but dx cannot."""
    (x, w, dy), (dw, db, *dx) = op.input_names, op.output_names
    of_weights = make(type(op), [x, w, dy], [dw, db], axis=op.axis, axis_w=op.axis_w)
    flags = {"axis_a": -1, "axis_b": op.axis_w, "trans_b": isinstance(op, FCTransposedGradient)}
    return [of_weights, *(make(_InputGradient, [dy, w, x], [name], **flags) for name in dx)]


def _stacked_axes(op: FC | FCGradient) -> dict[str, int]:
    return {"axis": op.axis + (op.axis >= 0), "axis_w": op.axis_w}


def _for_all_steps(op: Operator, varying: Collection[str]) -> list[Operator]:
    """What gives the stacks of its outputs from those of its inputs, if that is worth having."""
    pattern = [name in varying for name in op.input_names]
    inputs = [stacked(name) if name in varying else name for name in op.input_names]
    outputs = [stacked(name) for name in op.output_names]
    if isinstance(op, _InputGradient) and pattern == [True, False, True]:
        return [make(type(op), inputs, outputs, **op.arguments)]
    if isinstance(op, FC) and pattern == [True, False, False]:
        return [make(type(op), inputs, outputs, **_stacked_axes(op))]
    if isinstance(op, Dropout) and pattern == [True]:  # this very operator has the random stream
        results = (make("Copy", [name], [stacked(name)]) for name in op.output_names)
        return [make("Copy", inputs, op.input_names), op, *results]
    return []


def summed_over_steps(op: Operator, varying: Collection[str]) -> Operator | None:
    """An operator that gives the sums of its outputs from the stacks of its inputs, if any does."""
    pattern = [name in varying for name in op.input_names]
    inputs = [stacked(name) if name in varying else name for name in op.input_names]
    outputs = [f"{name}[sum]" for name in op.output_names]
    if isinstance(op, FCGradient) and pattern == [True, False, True]:
        return make(type(op), inputs, outputs, **_stacked_axes(op))
    if isinstance(op, SparseToDense) and pattern == [True, True, False]:
        return make(type(op), inputs, outputs)
    return None


def live_part(ops: list[Operator], wanted: Iterable[str]) -> list[Operator]:
    accesses = [(op.input_names, op.output_names, ()) for op in ops]
    impure = {position for position, op in enumerate(ops) if not op.is_pure}
    return [ops[position] for position in live_operators(accesses, wanted, impure)[0]]


def hoist(scan: Scan) -> list[Operator]:
    """Loops and products that give the scan's stacked results and final values."""
    body = live_part(scan.body, [*scan.results, *(carry.next for carry in scan.carries)])
    parts: list[Part] = [*scan.carries, *body]
    writers = {name: part for part in parts for name in _writes(part)}
    followers: dict[Part, list[Part]] = defaultdict(list)
    for part in parts:
        for name in filter(writers.__contains__, _reads(part)):
            followers[writers[name]].append(part)
            if scan.specs[name].known is not None:  # shape rules cannot read a shape from a stack
                followers[part].append(writers[name])
    varying = scan.varying
    products: dict[Part, list[Operator]] = {
        op: product
        for op in body
        if (product := _for_all_steps(op, varying)) and not _is_in_cycle(op, followers)
    }

    # Loops take the even stages, and products the odd ones.
    stages, waiting = {part: int(part in products) for part in parts}, list(parts)
    while waiting:
        part = waiting.pop()
        for follower in followers[part]:
            earliest = stages[part] + (stages[part] % 2 != (follower in products))
            if stages[follower] < earliest:
                stages[follower] = earliest
                waiting.append(follower)

    reads = ((name, part) for part in parts for name in _reads(part) if name in writers)
    passed_on = [name for name, part in reads if stages[writers[name]] < stages[part]]
    results = [n for n in dict.fromkeys([*scan.results, *passed_on]) if n not in scan.sequences]
    stacks = {*scan.sequences}
    ops: list[Operator] = []
    for stage in range(max(stages.values(), default=0) + 1):
        members = [part for part in parts if stages[part] == stage]
        own = [
            name for name in results if (stages[writers[name]] if name in writers else 0) == stage
        ]
        if stage % 2:
            ops += [op for part in members for op in products[part]]
        elif members or own:
            read = dict.fromkeys(name for part in members for name in _reads(part))
            loop = replace(
                scan,
                sequences=[name for name in read if name in stacks],
                carries=[part for part in members if isinstance(part, Carry)],
                body=[part for part in members if isinstance(part, Operator)],
                results=own,
            )
            ops.append(Loop(loop))
        stacks.update(own)
    return ops


def _reads(part: Part) -> tuple[str, ...]:
    return (part.next,) if isinstance(part, Carry) else part.input_names


def _writes(part: Part) -> tuple[str, ...]:
    return (part.name,) if isinstance(part, Carry) else part.output_names


def _is_in_cycle(start: Part, followers: dict[Part, list[Part]]) -> bool:
    reached, waiting = set[Part](), [start]
    while waiting:
        new = set(followers[waiting.pop()]) - reached
        reached |= new
        waiting += new
    return start in reached
