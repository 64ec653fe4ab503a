"""Python functions as operators; see `Net.Python`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import Error, require
from blobgraph.graph.functions import Factory, find_functions, function_name, living_functions
from blobgraph.graph.spec import FLOAT32, Array, DType, Shape, Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.proto.dtypes import to_dtype
from blobgraph.runtime.eager import PassThrough, WorkspaceOperator
from blobgraph.runtime.feeding import as_host_value
from blobgraph.runtime.tensor import Blob
from blobgraph.runtime.workspace import Workspace


class PythonTensor:
    """An input or output as a Python operator sees it. Changes reach the blob when it returns."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._value: Any = None

    @property
    def data(self) -> Array:
        """The contents, as a writable array."""
        if self._value is None:
            if self._blob.tensor is None:
                raise Error(f'"{self._blob.name}" has no data yet; call .reshape or .feed first.')
            self._value = self.fetch()
        return self._value  # type: ignore[no-any-return]

    @property
    def shape(self) -> Shape:
        return self._blob.contents().form.spec.shape if self._value is None else self.data.shape

    def fetch(self) -> Any:
        """A copy of the contents."""
        value = self._blob.read() if self._value is None else self._value
        return value.copy() if isinstance(value, np.ndarray) else value

    def feed(self, array: Any) -> None:
        value = as_host_value(self._blob.name, array)
        self._value = value.copy() if isinstance(value, np.ndarray) else value

    def init(self, dims: Sequence[int], data_type: int) -> None:
        """Start anew, with zeros of this shape and `core.DataType`."""
        self._zeros(dims, to_dtype(data_type))

    def reshape(self, dims: Sequence[int]) -> None:
        """Take this shape. The contents stay if their number does, and are zeros otherwise."""
        if self._value is None and self._blob.tensor is None:
            self._zeros(dims, FLOAT32)
        elif self.data.size == math.prod(dims):
            self._value = self.data.reshape(dims)
        else:
            self._zeros(dims, self.data.dtype)

    def _zeros(self, dims: Sequence[int], dtype: DType) -> None:
        Spec(tuple(dims), dtype).check_limits()
        self._value = np.zeros(dims, dtype)

    def _commit(self, is_output: bool) -> None:
        if self._value is None:
            return
        if is_output or not _same_bits(self._value, self._blob.read()):
            self._blob.store(self._value, None)


def _same_bits(new: Any, old: Any) -> bool:
    """An input that was only read keeps its version, and so whatever was derived from it."""
    if not (isinstance(new, np.ndarray) and isinstance(old, np.ndarray)):
        return new is old
    return Spec.of(new) == Spec.of(old) and new.tobytes() == old.tobytes()


class _Calling(WorkspaceOperator):
    outputs = "outputs*"
    token: str
    grad_output_indices: tuple[int, ...] = ()
    grad_input_indices: tuple[int, ...] = ()

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        super().__init__(definition, seed)
        self._kept_alive = living_functions(self.token)
        self._made: Callable[..., Any] | None = None

    def function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def blobs_used_unnamed(self) -> set[str] | None:
        return None if find_functions(self.token).pass_workspace else set()

    def execute(self, *inputs: str, workspace: Workspace) -> None:
        for name in inputs:
            workspace.blob(name).contents()
        names = (*inputs, *self.output_names)
        tensors = {name: PythonTensor(workspace.blob(name, create=True)) for name in names}
        arguments = [[tensors[name] for name in side] for side in (inputs, self.output_names)]
        extra = [workspace] * find_functions(self.token).pass_workspace
        try:
            if isinstance(function := self.function(), Factory):
                function = self._made = self._made or function()
            function(*arguments, *extra)
        except Exception as error:
            raise PassThrough(error) from None
        for name in self.output_names:
            require(
                tensors[name]._value is not None or workspace.blob(name).tensor,
                f'The function {function_name(self.function())} never set its output "{name}". '
                "What it returns is ignored: call outputs[i].feed(array).",
            )
        for name, tensor in tensors.items():
            tensor._commit(name in self.output_names)


class Python(_Calling):
    """Calls a function that was given to `net.Python`. Its exceptions pass through unchanged."""

    def function(self) -> Callable[..., Any]:
        return find_functions(self.token).forward

    def gradient(self, g: Backward) -> None:
        if find_functions(self.token).backward is None:
            return
        inputs, outputs = range(len(self.input_names)), range(len(self.output_names))
        given, wanted = self.grad_output_indices or outputs, self.grad_input_indices or inputs
        require({*given} <= {*outputs} and {*wanted} <= {*inputs}, "A gradient index is too large.")
        g.ignore(*outputs)
        reads = [*map(g.input, inputs), *map(g.output, outputs), *map(g.output_gradient, given)]
        g.add("PythonGradient", reads, [g.input_gradient(index) for index in wanted])


class PythonGradient(_Calling):
    def function(self) -> Callable[..., Any]:
        backward = find_functions(self.token).backward
        if backward is None:
            raise Error(f'The function "{self.token}" was registered without a gradient.')
        return backward
