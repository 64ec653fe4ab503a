"""Running an operator eagerly: by itself, on the host, outside any segment."""

from functools import cache, partial
from typing import Any

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Form
from blobgraph.compiler.lowering import PLAIN, eager_kernel_name, run_eager_kernel
from blobgraph.compiler.plain import call_plain, protect
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame
from blobgraph.graph.schema import Schema
from blobgraph.graph.spec import Array, Spec
from blobgraph.runtime.blobs import BlobStore


class WorkspaceOperator(Operator, abstract=True):
    """An operator that works on the workspace itself.

    Its `execute(self, <a parameter for each input's name>, *, workspace)` takes the place of `run`.
    """

    is_pure = False

    def execute(self, *names: Any, **workspace: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no `execute`.")

    def blobs_used_unnamed(self) -> set[str] | None:
        """The blobs that it may use besides its inputs and outputs. None means any blob."""
        return set()

    @classmethod
    @cache
    def schema(cls) -> Schema:
        return Schema.read(cls, cls.execute, cls.outputs)


class PassThrough(Exception):
    """Wraps an exception from the user's code, so that the engine re-raises it unchanged."""


def run_eagerly(op: Operator, workspace: BlobStore, net_name: str) -> str:
    """Returns the name of the kernel, for profiles."""
    specs: list[Spec] = []
    try:
        if isinstance(op, WorkspaceOperator):
            op.execute(*op.input_names, workspace=workspace)
            return PLAIN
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
        tuned = None if output_specs else run_eager_kernel(op, memory, inputs)
        results = tuned or call_plain(op, protect(op, inputs), output_specs)
        for name, result in zip(op.output_names, results):
            workspace.blob(name, create=True).store(result, None)
    except PassThrough as carrier:
        users_own = carrier.args[0]
    except Exception as error:
        raise blame(error, op.definition, net_name, specs)  # noqa: B904
    else:
        return eager_kernel_name(op) if tuned else PLAIN
    raise users_own


def _memory_for(op: Operator, workspace: BlobStore, name: str, spec: Spec) -> Array:
    """An array for an output. It is the blob's own, which saves a copy, unless that is an input."""
    if name in op.input_names:
        return np.empty(spec.shape, spec.dtype)
    blob = workspace.blob(name, create=True)
    blob.tensor = tensor = blob.tensor_for_result(Form(spec, HOST), is_read=False)
    tensor.mark_changed()
    return np.asarray(tensor.read())


def _in_plain_order(value: Any) -> Any:
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value
