"""Branches and loops."""

from collections.abc import Callable, Sequence

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.spec import INT64
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.dtypes import DATA_TYPES


def _add_nesting(
    n: Node, kind: str, condition: Operand, written: list[str], **nets: NetDef
) -> None:
    read = dict.fromkeys(name for net in nets.values() for name in read_before_written(net.op))
    read.pop(n.net.blob(condition), None)
    n.net.add(kind, [condition, *read], written, **nets)


def _passed_on(n: Node, name: str, like: Sequence[Value]) -> Value:
    """A blob that holds any of these values, under a name that no nested net has."""
    require(len({each.declared for each in like}) == 1, "its graphs give values of unequal types")
    ranks = {each.ndim for each in like}
    rank = ranks.pop() if len(ranks) == 1 else None
    return Value(n("Copy", name), like[0].declared, None if rank is None else (None,) * rank)


@imports("If")
def branch(n: Node, condition: Value) -> list[Value]:
    graphs = n["then_branch"], n["else_branch"]
    require(
        all(g and len(g.output) == len(n.outputs) for g in graphs), "it lacks a branch's outputs"
    )
    if condition.constant is not None:
        return n.scope.subgraph(graphs[not condition.constant.any()], [])
    names, nets, results = [n.net.fresh() for _ in n.outputs], {}, []
    for role, graph in zip(("then_net", "else_net"), graphs):
        with n.net.nested(role) as nets[role]:
            results.append(n.scope.subgraph(graph, []))
            for value, name in zip(results[-1], names):
                n.net.add("Copy", [value], [name])
    _add_nesting(n, "If", condition, names, **nets)
    return [_passed_on(n, name, values) for name, *values in zip(names, *results)]


def _variable(n: Node, initial: Operand) -> str:
    name = n("Copy", initial)
    n.net.add("Copy", [name], [name])  # in place, so that the loop is not compiled for one value
    return name


def _loop(
    n: Node,
    count: Operand | None,
    states: Sequence[Value],
    inputs_for: Callable[[str, list[Value]], list[Value]],
    *,
    has_condition: bool = False,
) -> tuple[list[Value], list[Value]]:
    """The last states, and the stacks of the body's other results.

    With `has_condition`, the first state says whether to go on.
    """
    counter, going = _variable(n, 0), n.net.fresh()
    carried = [Value(_variable(n, x), x.declared, x.shape and (None,) * x.rank) for x in states]

    def test() -> None:
        is_due: Operand = np.True_ if count is None else n("LT", counter, n("DropAxes", count))
        flag = n("DropAxes", carried[0]) if has_condition else np.True_
        n.net.add("And", [is_due, flag], [going])

    with n.net.nested("loop_net") as body:
        results = n.scope.subgraph(n["body"], inputs_for(counter, carried))
        require(len(results) >= len(states), "its graph has too few outputs")
        following, slices = results[: len(states)], results[len(states) :]
        stacks = [n.net.fresh() for _ in slices]
        for stack, value in zip(stacks, slices):
            n.net.add("AppendSlice", [stack, value], [stack])
        for state, copy in zip(carried, [n("Copy", value) for value in following]):
            n.net.add("Copy", [copy], [state.name])
        n.net.add("Add", [counter, 1], [counter])
        test()
    for old, new in list(zip(carried, following))[has_condition:]:
        is_steady = None in (old.ndim, new.ndim) or old.ndim == new.ndim
        require(is_steady, f'the rank of "{new.name}" changes from round to round')
    stacked = [x._replace(shape=None if x.shape is None else (None, *x.shape)) for x in slices]
    for stack, value in zip(stacks, slices):
        shape = [0, *(size or 0 for size in value.shape or ())]
        n.net.add("ConstantFill", [], [stack], shape=shape, dtype=DATA_TYPES[value.dtype])
    test()
    written = [going, counter, *(state.name for state in carried), *stacks]
    _add_nesting(n, "While", going, written, loop_net=body)
    lasts = [_passed_on(n, old.name, [old, new]) for old, new in zip(carried, following)]
    return lasts, [_passed_on(n, name, [value]) for name, value in zip(stacks, stacked)]


@imports("Loop")
def loop(
    n: Node, count: Value | None = None, condition: Value | None = None, *states: Value
) -> list[Value]:
    require(n["body"] and all(states), "it lacks its graph or a state")
    require(count or condition, "it never ends")
    first = condition or Value.of(n.net.fresh(), np.array(True))
    lasts, stacks = _loop(
        n,
        count,
        [first, *states],
        lambda counter, carried: [Value(counter, INT64, ()), *carried],
        has_condition=True,
    )
    return lasts[1:] + stacks


@imports("Scan")
def scan(n: Node, *inputs: Value) -> list[Value]:
    require(n.version > 8, "opset 8 is too old for it; upgrade it with onnx.version_converter")
    count = n.get("num_scan_inputs", 0)
    require(
        n["body"] and all(inputs) and 0 < count <= len(inputs), "it lacks its graph or an input"
    )
    states, sequences = inputs[:-count], inputs[-count:]
    axes, backwards = _listed(n, "input", count)
    length = n("DropAxes", n.size(sequences[0], axes[0]))

    def inputs_for(counter: str, carried: list[Value]) -> list[Value]:
        slices = []
        for x, axis, is_backwards in zip(sequences, axes, backwards):
            at = n("Sub", -1, counter) if is_backwards else counter
            shape = x.shape and tuple(np.delete(np.array(x.shape, object), axis % x.rank))
            slices.append(Value(n("Gather", x, at, axis=axis), x.declared, shape))
        return carried + slices

    lasts, stacks = _loop(n, length, states, inputs_for)
    for stack, axis, is_backwards in zip(stacks, *_listed(n, "output", len(stacks))):
        name = n.flipped(stack, 0) if is_backwards else stack.name
        if axis:
            order = list(range(1, stack.rank))
            order.insert(axis % stack.rank, 0)
            name = n("Transpose", name, axes=order)
        lasts.append(stack._replace(name=name))
    return lasts


def _listed(n: Node, side: str, count: int) -> list[list[int]]:
    lists = [n[f"scan_{side}_{what}"] or [0] * count for what in ("axes", "directions")]
    require({*map(len, lists)} == {count}, f"it needs an axis and a direction for each {side}")
    return lists
