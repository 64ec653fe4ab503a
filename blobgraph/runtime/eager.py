"""Running plain implementations, and the operators that no plan can hold."""

from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame
from blobgraph.graph.schema import Schema
from blobgraph.graph.spec import Array, Spec
from blobgraph.runtime.cpu.device import HOST
from blobgraph.runtime.kernels import run_unplanned
from blobgraph.runtime.tensor import Form

if TYPE_CHECKING:
    from blobgraph.runtime.workspace import Workspace


class WorkspaceOperator(Operator, abstract=True):
    """An operator that works on the workspace itself.

    Its `execute(self, <a parameter for each input's name>, *, workspace)` takes the place of `run`.
    """

    is_pure = False

    def execute(self, *names: Any, **workspace: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no `execute`.")

    def blobs_used_unnamed(self) -> set[str] | None:
        """The blobs that it may read or write beside its inputs and outputs; None for any."""
        return set()

    @classmethod
    @cache
    def schema(cls) -> Schema:
        return Schema.read(cls, cls.execute, cls.outputs)


class PassThrough(Exception):
    """Carries an exception of the user's own past the engine, which then raises it unchanged."""


def protect(op: Operator, inputs: Sequence[Any]) -> list[Any]:
    """Read-only views of the inputs, but for those that the operator updates."""
    guarded = list(inputs)
    for index, array in enumerate(inputs):
        if isinstance(array, np.ndarray) and index not in op.updates.values():
            guarded[index] = array.view()
            guarded[index].flags.writeable = False
    return guarded


def call_plain(op: Operator, inputs: Sequence[Any], specs: Sequence[Spec] | None) -> list[Any]:
    """One result for each output. Infinities and NaNs arise silently, as in the tuned kernels."""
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
    array = np.asarray(result, spec.dtype)
    require(array.shape == spec.shape, f"It gave {Spec.of(array)}, but its `infer` says {spec}.")
    return array


def run_eagerly(op: Operator, workspace: "Workspace", net_name: str) -> str:
    """Returns the name of the kernel, for profiles."""
    specs: list[Spec] = []
    try:
        if isinstance(op, WorkspaceOperator):
            op.execute(*op.input_names, workspace=workspace)
            return "plain"
        tensors = [workspace.blob(name).contents() for name in op.input_names]
        specs = [tensor.form.spec for tensor in tensors]
        output_specs = op.output_specs(specs)
        inputs = [_in_plain_order(tensor.read()) for tensor in tensors]
        for output, updated in op.updates.items():
            if op.output_names[output : output + 1] != (op.input_names[updated],):
                inputs[updated] = inputs[updated].copy()
            else:
                tensors[updated].mark_changed()
        memory = partial(_memory_for, op, workspace)
        tuned = None if output_specs else run_unplanned(op, memory, inputs)
        results = tuned or call_plain(op, protect(op, inputs), output_specs)
        for name, result in zip(op.output_names, results):
            workspace.blob(name, create=True).store(result, None)
    except PassThrough as carrier:
        users_own = carrier.args[0]
    except Exception as error:
        raise blame(error, op.definition, net_name, specs)  # noqa: B904
    else:
        return "cpu unplanned" if tuned else "plain"
    raise users_own


def _memory_for(op: Operator, workspace: "Workspace", name: str, spec: Spec) -> Array:
    """The blob's own if possible, since NumPy skips the copy of an array onto itself."""
    tensor = workspace.blob(name, create=True).tensor
    if tensor and tensor.form == Form(spec, HOST) and name not in op.input_names:
        tensor.mark_changed()
        return np.asarray(tensor.read())
    return np.empty(spec.shape, spec.dtype)


def _in_plain_order(value: Any) -> Any:
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value
