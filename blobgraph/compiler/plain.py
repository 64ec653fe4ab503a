"""Calling an operator's plain implementation, which is its NumPy `run`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Int8Tensor, Spec


def protect(op: Operator, inputs: Sequence[Any]) -> list[Any]:
    """Read-only views of the inputs, except those that the operator updates in place."""
    guarded = list(inputs)
    for index, array in enumerate(inputs):
        if isinstance(array, np.ndarray) and index not in op.updates.values():
            guarded[index] = array.view()
            guarded[index].flags.writeable = False
    return guarded


def call_plain(op: Operator, inputs: Sequence[Any], specs: Sequence[Spec] | None) -> list[Any]:
    """Call `run`, and return a result for each output. As in kernels, NaNs raise no warning."""
    with np.errstate(all="ignore"):
        returned = op.run(*inputs)
        count = len(op.output_names)
        results = list(returned if isinstance(returned, tuple | list) else [returned])[:count]
        require(len(results) == count, f"It gave {len(results)} results for {count} outputs.")
        if specs is None:
            results = [np.asarray(r) if isinstance(r, np.generic) else r for r in results]
        else:
            results = [_conforming(result, spec) for result, spec in zip(results, specs)]
    if count > 1:  # storing one output may overwrite an input, of which a later one is a view
        for index, result in enumerate(results):
            is_view = isinstance(result, np.ndarray) and not result.flags.writeable
            results[index] = result.copy() if is_view else result
    return results


def _conforming(result: Any, spec: Spec) -> Any:
    if isinstance(result, Int8Tensor):
        return result
    array = np.asarray(result, spec.dtype)
    require(array.shape == spec.shape, f"It gave {Spec.of(array)}, but its `infer` says {spec}.")
    return array
