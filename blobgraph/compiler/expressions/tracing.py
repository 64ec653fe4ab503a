"""Tracing an operator: calling its `run` on symbols, to get an expression for each output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.compiler.expressions import functions  # noqa: F401  (fills the table of functions)
from blobgraph.compiler.expressions.expression import Expression, Untraceable, reachable
from blobgraph.compiler.expressions.purity import check_purity
from blobgraph.compiler.expressions.symbols import CHECKS, Symbol, converted
from blobgraph.compiler.trace import Formula, Node, Value
from blobgraph.graph.operator import Operator

_MOVES = {"input", "constant", "table", "reshape", "view", "concatenate"}


def trace_operator(node: Node[Operator]) -> Formula:
    """Raises `Untraceable` if the operator has to run in NumPy."""
    if not node.op.is_pure or node.op.updates:
        raise Untraceable("it has state or effects" if not node.op.is_pure else "it updates rows")
    if not any(value.size for value in node.outputs):
        raise Untraceable("its results are empty")
    checks: list[Expression] = []
    token = CHECKS.set(checks)
    try:
        check_purity(node.op)
        with np.errstate(all="ignore"):
            results = _conforming(node.op.run(*map(_stand_in, node.inputs)), node.outputs)
    except Untraceable:
        raise
    except Exception as error:  # if it is a real one, running in NumPy will report it
        raise Untraceable(f"tracing it failed ({error})") from None
    finally:
        CHECKS.reset(token)
    used = reachable([*results.values(), *checks])
    _check_dtypes(used)
    return Formula(results, checks, [e.detail for e in used if e.kind == "input"])


def _stand_in(value: Value) -> Any:
    spec = value.spec
    if spec.known is not None or not spec.size:
        return np.array(spec.known or (), spec.dtype).reshape(spec.shape)
    return Symbol(Expression("input", spec.shape, spec.dtype, detail=value))


def _conforming(returned: Any, outputs: Sequence[Value]) -> dict[Value, Expression]:
    results = returned if isinstance(returned, tuple | list) else [returned]
    if len(results) < len(outputs) or any(np.shape(r) != v.shape for r, v in zip(results, outputs)):
        raise Untraceable("its results do not have the shapes that `infer` gives")
    needed = ((r, v) for r, v in zip(results, outputs) if v.is_needed and v.size)
    return {value: converted(result, value.spec.dtype) for result, value in needed}


def _check_dtypes(used: Sequence[Expression]) -> None:
    """Any dtype can be moved, and float64 cast. Arithmetic is for float32, integers and flags."""
    work = {expression.kind for expression in used} - _MOVES
    for expression in used:
        dtype = expression.dtype
        if dtype.kind not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
            raise Untraceable(f"kernels take no {dtype}")
        if dtype == np.float16 and (work or expression.kind == "constant"):
            raise Untraceable("kernels do not compute in float16")
        if work - {"cast"} and expression.kind == "input" and dtype == np.float64:
            raise Untraceable(f'"{expression.detail.name}" is {dtype}, and kernels take float32')
        if expression.kind == "constant" and dtype.kind == "u" and expression.detail >> 63:
            raise Untraceable("one of its constants is too large")
