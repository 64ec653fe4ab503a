"""Operators that write tensors, or their statistics, to the terminal or a log."""

import sys
from pathlib import Path

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.files import naming
from blobgraph.graph.spec import Array
from blobgraph.proto.dtypes import is_float, kind_of
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.workspace import Workspace

_DEFAULT_LIMIT = 1000

# Scripts that plot these logs expect the types under their names in C++.
_TYPE_NAMES = {
    "float16": "c10::Half",
    "bfloat16": "c10::BFloat16",
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short int",
    "uint16": "short unsigned int",
    "int32": "int",
    "int64": "long int",
    "bool": "bool",
    "object": "std::basic_string<char>",
}


def _words(values: Array) -> list[str]:
    if values.dtype.hasobject:
        return [text.decode(errors="backslashreplace") for text in values]
    return [format(value, "g" if is_float(values.dtype) else "d") for value in values.tolist()]


class _Logging(WorkspaceOperator):
    to_file: bool = False
    _has_started = False

    gradient = no_gradient

    def log(self, line: str, suffix: str, workspace: Workspace) -> None:
        """Add a line to the input's file, which the operator's first line starts anew."""
        name = Path(self.input_names[0].lstrip("/") + suffix)
        require(".." not in name.parts, f'"{name}" would lie outside the root folder.')
        path = Path(workspace.root_folder, name)
        with naming("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a" if self._has_started else "w", encoding="utf-8") as file:
                print(line, file=file)
        self._has_started = True


class Print(_Logging):
    """Prints a tensor's first `limit` values to stderr, on the first of `every_n` runs.

    With `to_file`, they go to "<blob>.log" in the workspace's root folder.
    """

    outputs = ""
    limit: int = 0
    every_n: int = 1
    _runs = 0

    def execute(self, x: str, *, workspace: Workspace) -> None:
        require(self.every_n > 0, f"every_n={self.every_n} must be positive.")
        require(self.limit >= 0, f"limit={self.limit} must not be negative.")
        self._runs += 1
        if (self._runs - 1) % self.every_n:
            return
        line = self._describe(x, workspace.blob(x).read())
        if self.to_file:
            self.log(line, ".log", workspace)
        else:
            print(line, file=sys.stderr)

    def _describe(self, name: str, value: object) -> str:
        if not isinstance(value, np.ndarray):
            return f"Blob {name} of type {type(value).__name__}."
        dims = "".join(f"{size}," for size in value.shape)
        shown = ",".join(_words(value.flat[: self.limit or _DEFAULT_LIMIT]))
        return f"Tensor {name} of type {_TYPE_NAMES[value.dtype.name]}. Dims: ({dims}): {shown}"


class Summarize(_Logging):
    """A tensor's minimum, maximum, mean and sample standard deviation; NaNs if it is empty.

    With `to_file`, they are also a line of "<blob>.summary" in the workspace's root folder.
    """

    outputs = "summary?"

    def execute(self, x: str, *, workspace: Workspace) -> None:
        values = np.asarray(workspace.blob(x).read())
        require(kind_of(values.dtype) in "fiub", f'"{x}" must hold numbers.')
        summary = np.full(4, np.nan, np.float32)
        with np.errstate(all="ignore"):
            if values.size:
                spread = values.std(dtype=np.float64, ddof=1) if values.size > 1 else 0
                summary[:] = values.min(), values.max(), values.mean(dtype=np.float64), spread
        if self.to_file:
            self.log(" ".join(_words(summary)), ".summary", workspace)
        for name in self.output_names:
            workspace.blob(name, create=True).store(summary, None)
