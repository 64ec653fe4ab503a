"""Tracing an operator: calling its `run` on symbols, to get an expression for each output."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from blobgraph.compiler.expressions import functions  # noqa: F401  (fills the table of functions)
from blobgraph.compiler.expressions.expression import Expression, Untraceable, reachable
from blobgraph.compiler.expressions.purity import check_purity
from blobgraph.compiler.expressions.symbols import CHECKS, IS_USERS, Symbol, converted, listed
from blobgraph.compiler.trace import Formula, Node, Value, are_known
from blobgraph.graph.operator import Operator, is_built_in
from blobgraph.graph.spec import Shape, Spec
from blobgraph.proto.dtypes import is_half, kind_of
from blobgraph.sizes import RECORDING, example, is_variable, pinned, tentatively

_LARGEST_SHARED = 4096  # bytes of arguments or tables
_MOVES = {"reshape", "view", "concatenate", "where", "cast"}


def trace_operator(node: Node[Operator]) -> Formula:
    """Raises `Untraceable` if the operator has to run in NumPy."""
    if not node.op.is_pure or node.op.updates:
        raise Untraceable("it has state or effects" if not node.op.is_pure else "it updates rows")
    if not any(value.size for value in node.outputs):
        raise Untraceable("its results are empty")
    # A user's code may be edited at any time, and the arguments of a fill may be huge.
    if not is_built_in(type(node.op)) or node.op.definition.ByteSize() > _LARGEST_SHARED:
        return _trace(node)
    place = _recent(
        cast(Hashable, type(node.op)),
        RECORDING.get(),
        *(argument.SerializeToString() for argument in node.op.definition.arg),
        tuple(value.spec for value in node.inputs),
        tuple((value.spec, value.is_needed) for value in node.outputs),
    )
    formula = next(iter(place), None) or _trace(node)
    place[:] = [formula] * formula.is_shared
    return formula


@lru_cache(512)
def _recent(*key: Hashable) -> list[Formula]:
    """A place for a formula, which is empty at first."""
    return []


def _trace(node: Node[Operator]) -> Formula:
    try:
        with tentatively():
            formula = formula_of(node.op, node.inputs, node.outputs)
            _check_dtypes(formula.expressions)
        return formula
    except Untraceable:
        if not is_variable([value.spec for value in (*node.inputs, *node.outputs)]):
            raise
    # If only the variable sizes were in the way, do without them.
    _trace(_with_specs(node, example))
    return _trace(_with_specs(node, pinned))


def _with_specs(node: Node[Operator], change: Callable[[Spec], Spec]) -> Node[Operator]:
    inputs, outputs = (
        [replace(value, spec=change(value.spec)) for value in values]
        for values in (node.inputs, node.outputs)
    )
    return replace(node, inputs=inputs, outputs=outputs)


def formula_of(op: Operator, inputs: Sequence[Value], outputs: Sequence[Value]) -> Formula:
    """Trace an operator that has no effects, in any dtypes, even those that kernels do not take."""
    checks: list[Expression] = []
    token, users_token = CHECKS.set(checks), IS_USERS.set(not is_built_in(type(op)))
    try:
        check_purity(op)
        with np.errstate(all="ignore"):
            results = _conforming(_results(op, inputs, outputs), outputs)
    except Untraceable:
        raise
    except Exception as error:  # if it is a real one, running in NumPy will report it
        raise Untraceable(f"tracing it failed ({error})") from None
    finally:
        CHECKS.reset(token)
        IS_USERS.reset(users_token)
    used = reachable([*results.values(), *checks])
    is_light = sum(example(e.detail).nbytes for e in used if e.kind == "table") <= _LARGEST_SHARED
    reads = [e.detail for e in used if e.kind == "input"]
    return Formula(results, checks, used, reads, is_light and is_built_in(type(op)))


def _results(op: Operator, inputs: Sequence[Value], outputs: Sequence[Value]) -> Any:
    if are_known(outputs):
        return list(itertools.starmap(_stand_in, enumerate(outputs)))
    return op.run(*itertools.starmap(_stand_in, enumerate(inputs)))


def _stand_in(position: int, value: Value) -> Any:
    spec = value.spec
    if spec.known is not None:
        return listed(spec.known, spec.dtype, spec.shape)
    if not spec.size:
        return np.empty(spec.shape, spec.dtype)
    return Symbol(Expression("input", spec.shape, spec.dtype, detail=position))


def _shape(result: Any) -> Shape:
    return result.shape if isinstance(result, Symbol) else np.shape(result)


def _conforming(returned: Any, outputs: Sequence[Value]) -> dict[int, Expression]:
    results = returned if isinstance(returned, tuple | list) else [returned]
    if len(results) < len(outputs) or any(_shape(r) != v.shape for r, v in zip(results, outputs)):
        raise Untraceable("its results do not have the shapes that `infer` gives")
    needed = (at for at, value in enumerate(outputs) if value.is_needed and value.size)
    return {at: converted(results[at], outputs[at].spec.dtype) for at in needed}


def _check_dtypes(used: Sequence[Expression]) -> None:
    """A half type can be moved and cast, but has no arithmetic; see `passes/widening.py`."""
    for expression in used:
        dtype = expression.dtype
        if kind_of(dtype) not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
            raise Untraceable(f"kernels take no {dtype}")
        if expression.kind not in _MOVES and any(is_half(o.dtype) for o in expression.operands):
            raise Untraceable(f"kernels do not compute in {expression.operands[0].dtype}")
        if expression.kind == "constant" and dtype.kind == "u" and expression.detail >> 63:
            raise Untraceable("one of its constants is too large")
