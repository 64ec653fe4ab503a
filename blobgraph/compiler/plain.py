"""Calling an operator's plain implementation, which is its NumPy `run`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator, is_built_in
from blobgraph.graph.spec import FLOAT32, Int8Tensor, Spec
from blobgraph.proto.dtypes import is_float, is_half


def protect(op: Operator, inputs: Sequence[Any]) -> list[Any]:
    """Read-only views of the inputs, except those that the operator updates in place."""
    guarded = list(inputs)
    for index, array in enumerate(inputs):
        if isinstance(array, np.ndarray) and index not in op.updates.values():
            guarded[index] = array.view()
            guarded[index].flags.writeable = False
    return guarded


def call_plain(op: Operator, inputs: Sequence[Any], specs: Sequence[Spec] | None) -> list[Any]:
    """Call `run`, and return a result for each output. As in kernels, NaNs raise no warning.

    Our operators compute in float32 what they are given in a half type.
    """
    is_widened = computes_with_halves(op, inputs)
    with np.errstate(all="ignore"):
        returned = op.run(*(_widened(op, inputs) if is_widened else inputs))
        count = len(op.output_names)
        results = list(returned if isinstance(returned, tuple | list) else [returned])[:count]
        require(len(results) == count, f"It gave {len(results)} results for {count} outputs.")
        if specs is None:
            results = [np.asarray(r) if isinstance(r, np.generic) else r for r in results]
            results = _rounded(op, results, inputs) if is_widened else results
        else:
            results = [_conforming(result, spec) for result, spec in zip(results, specs)]
    if count > 1:  # storing one output may overwrite an input, of which a later one is a view
        for index, result in enumerate(results):
            is_view = isinstance(result, np.ndarray) and not result.flags.writeable
            results[index] = result.copy() if is_view else result
    return results


def _holds_halves(x: Any) -> bool:
    return isinstance(x, np.ndarray | Spec) and is_half(x.dtype)


def computes_with_halves(op: Operator, inputs: Sequence[Any]) -> bool:
    """Whether one of our operators has a half where only numbers will do.

    An input that may hold anything, flags too, is only moved, or is read for its bits.
    """
    rules = (op.schema().input_at(at).elements for at, x in enumerate(inputs) if _holds_halves(x))
    return any(rule and "b" not in rule.kinds for rule in rules) and is_built_in(type(op))


def _widened(op: Operator, inputs: Sequence[Any]) -> list[Any]:
    tables = op.table_positions()
    return [
        x.astype(FLOAT32) if _holds_halves(x) and at not in tables else x
        for at, x in enumerate(inputs)
    ]


def _rounded(op: Operator, results: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """With no shape rule to tell, new floats take the type of the first input that has floats."""
    dtype = next(x.dtype for x in inputs if isinstance(x, np.ndarray) and is_float(x.dtype))
    exact = {*op.updates, *op.counting_outputs}
    return [
        y.astype(dtype) if getattr(y, "dtype", None) == FLOAT32 and at not in exact else y
        for at, y in enumerate(results)
    ]


def _conforming(result: Any, spec: Spec) -> Any:
    if isinstance(result, Int8Tensor):
        return result
    array = np.asarray(result, spec.dtype)
    require(array.shape == spec.shape, f"It gave {Spec.of(array)}, but its `infer` says {spec}.")
    return array
