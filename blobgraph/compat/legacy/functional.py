"""Operators as functions of arrays: `Functional.Relu(x)` runs at once and gives all outputs."""

import functools
from collections.abc import Callable
from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.operator import find_operator
from blobgraph.graph.scope import EmptyNameScope
from blobgraph.runtime.workspace import Workspace

__all__ = ["Functional"]


class _Outputs(tuple[Any, ...]):
    """A tuple whose items also have the names `output_0` and so on, as keys and attributes."""

    def __getattr__(self, name: str) -> Any:
        for index, value in enumerate(self):
            if name == f"output_{index}":
                return value
        raise AttributeError(f'There is no "{name}" among {len(self)} outputs.')

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else super().__getitem__(key)


def _call(op_type: str, /, *arrays: Any, num_output: int | None = None, **kwargs: Any) -> _Outputs:
    if num_output is None:
        ports = find_operator(op_type).schema().outputs
        require(
            not any(port.variadic for port in ports),
            f"{op_type} has any number of outputs. Say how many with num_output=.",
        )
        num_output = len(ports)
    inputs = [f"input_{index}" for index in range(len(arrays))]
    outputs = [f"output_{index}" for index in range(num_output)]
    with EmptyNameScope():
        op = CreateOperator(op_type, inputs, outputs, **kwargs)
    workspace = Workspace()
    for name, array in zip(inputs, arrays):
        workspace.FeedBlob(name, array)
    workspace.RunOperatorOnce(op)
    return _Outputs(workspace.FetchBlobs(outputs))


class _Functional:
    def __getattr__(self, op_type: str) -> Callable[..., _Outputs]:
        try:
            find_operator(op_type)
        except Error as error:
            raise AttributeError(str(error)) from None
        return functools.partial(_call, op_type)


Functional = _Functional()
