"""Branches, loops and local scopes, whose rules follow nets of their own."""

from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.spec import BOOL, INT64, Spec
from blobgraph.io.onnx.converter import CONTROL_RULES, Blobs, Converter
from blobgraph.io.onnx.terms import END, Operand, Source, Subgraph, Term, constant
from blobgraph.proto.caffe2_pb2 import NetDef


def _after(converter: Converter, net: NetDef | None, blobs: Blobs) -> Blobs:
    result = dict(blobs)
    if net is not None:
        converter.follow(net, result, range(len(net.op)))
    return result


def _borrowed(op: Any, blobs: Blobs) -> list[Term]:
    return [x for name in sorted(op.effects.reads | op.effects.writes) if (x := blobs.get(name))]


def _specs(x: Operand) -> list[Spec]:
    return [Spec.of(trial) for trial in x.trials]


def _in_all(names: frozenset[str], *states: Blobs) -> list[str]:
    """The names that every state has, with the same shape. The others are local to a body."""
    present = (name for name in sorted(names) if all(_has(state, name) for state in states))
    return [name for name in present if len({tuple(_specs(_get(s, name))) for s in states}) == 1]


def _has(blobs: Blobs, name: str) -> bool:
    return (value := blobs.get(name)) is not None and value.source.lacking_from is None


def _get(blobs: Blobs, name: str) -> Operand:
    value = blobs.get(name)
    if value is None:
        raise Error(f'its blob "{name}" has no value on some way through it')
    return value


def _store(op: Any, names: list[str], terms: list[Term], like: Blobs, blobs: Blobs) -> None:
    shapes = {name: _specs(_get(like, name)) for name in names}
    for name in op.effects.writes.difference(names):
        if value := like.get(name) or blobs.get(name):
            blobs[name] = Operand(Source(name=name, lacking_from=op.definition), value.trials)
    for name, term in zip(names, terms):
        term.source.name = name
        blobs[name] = Operand(term.source, shapes[name])


def _branch(converter: Converter, op: Any, blobs: Blobs) -> None:
    condition = _get(blobs, op.input_names[0]).reshaped()
    branches = [_after(converter, net, blobs) for net in (op.then_net, op.else_net)]
    names = _in_all(op.effects.writes, *branches)
    then, otherwise = (
        Subgraph([], [_get(state, name) for name in names], _borrowed(op, blobs))
        for state in branches
    )
    dtypes = [term.dtype for term in then.outputs]
    results = condition.ops("If", dtypes, then_branch=then, else_branch=otherwise)
    _store(op, names, results, branches[1] | branches[0], blobs)


def _loop(converter: Converter, op: Any, blobs: Blobs) -> None:
    """ONNX tests at the end of a round, so the test is followed once before the loop too."""
    blobs.update(_after(converter, op.cond_net, blobs))
    names, flag = _in_all(op.effects.writes, blobs), op.input_names[0]
    carried: Blobs = {name: Operand(Source(name=name), _specs(_get(blobs, name))) for name in names}
    end = _after(converter, op.cond_net, _after(converter, op.loop_net, blobs | carried))
    require(_in_all(op.effects.writes, blobs, end) == names, "a blob changes its shape in the loop")
    counters = [Operand(Source(), [Spec((), dtype)]) for dtype in (INT64, BOOL)]
    body = Subgraph(
        [*counters, *(_get(carried, name) for name in names)],
        [_get(end, flag).reshaped(), *(_get(end, name) for name in names)],
        _borrowed(op, blobs),
    )
    first = [_get(blobs, name) for name in names]
    results = constant(np.array(END)).ops(
        "Loop", [x.dtype for x in first], _get(blobs, flag).reshaped(), *first, body=body
    )
    _store(op, names, results, end, blobs)


def _scoped(converter: Converter, op: Any, blobs: Blobs) -> None:
    require(not op.reuse_workspace, "it keeps its blobs from run to run")
    outer = (*op.input_names[:-1], *op.output_names[:-1])
    names = {inner: outer[index] for inner, index in zip(op.inner_blobs, op.outer_blobs_idx)}
    inner = _after(converter, op.net, {n: blobs[names[n]] for n in names if names[n] in blobs})
    blobs.update((names[name], value) for name, value in inner.items() if name in names)


def _scope(converter: Converter, op: Any, blobs: Blobs) -> None:
    """A scope holds no data, so there is nothing to convert."""


CONTROL_RULES.update(If=_branch, While=_loop, Do=_scoped, CreateScope=_scope)
