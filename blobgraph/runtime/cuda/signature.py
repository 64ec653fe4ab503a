"""Kernels' parameters, read from their source. CuPy passes on whatever bytes it is given."""

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from blobgraph.graph.spec import DType
from blobgraph.runtime.steps import Argument, Buffer

_SCALARS: dict[str, DType] = {
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}

_COMMENT = re.compile(r"//.*")
_PLAIN_STRUCT = re.compile(r"^struct (\w+) \{([^{}()*&]*)\};", re.MULTILINE)
_KERNEL = re.compile(r"^KERNEL (\w+)\(([^)]*)\)\s*\{\s*([^;]*;)", re.MULTILINE)
_DECLARATION = re.compile(r"(?:const )?([\w ]+?)(\*?)(?: __restrict__)? (\w+(?:, \w+)*)")
_FIRST_PARAMETER, _FIRST_STATEMENT = "Run run", "if (run.has_ended()) return;"


class Parameter(NamedTuple):
    name: str
    dtype: DType | None
    """That of the value, or of what it points to. None stands for void."""
    is_pointer: bool


class Signature(NamedTuple):
    """A kernel's parameters after its `Run`."""

    kernel: str
    parameters: tuple[Parameter, ...]

    def convert(self, arguments: Sequence[Argument]) -> list[Any]:
        """A buffer, None or NumPy value for each parameter. A struct takes a number per field."""
        remaining, converted = iter(arguments), []
        for parameter in self.parameters:
            try:
                converted.append(_take(parameter, remaining))
            except StopIteration:
                raise TypeError(f"{self.kernel} lacks an argument for {parameter.name}.") from None
            except TypeError as error:
                raise TypeError(f"{parameter.name} of {self.kernel} {error}") from None
        if surplus := list(remaining):
            raise TypeError(f"{self.kernel} was given {len(surplus)} arguments too many.")
        return converted


def _take(parameter: Parameter, arguments: Iterator[Argument]) -> Any:
    dtype = parameter.dtype
    if dtype is not None and not parameter.is_pointer:
        value = np.array(_take_value(dtype, arguments), dtype)
        return value if dtype.names else value[()]
    buffer = next(arguments)
    if buffer is None or (isinstance(buffer, Buffer) and (dtype is None or buffer.dtype == dtype)):
        return buffer
    given = f"a buffer of {buffer.dtype}" if isinstance(buffer, Buffer) else repr(buffer)
    raise TypeError(f"points to {'memory' if dtype is None else dtype}, but was given {given}.")


def _take_value(dtype: DType, arguments: Iterator[Argument]) -> Any:
    if dtype.names:
        fields = [_take_value(dtype[name], arguments) for name in dtype.names]
        return tuple(fields)
    number: Any = next(arguments)
    if dtype.kind == "f" and isinstance(number, Real):
        return number
    if isinstance(number, Integral) and np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max:
        return int(number)
    raise TypeError(f"takes {dtype}, but was given {number!r}.")


def read_signatures(source: str, macros: Mapping[str, str]) -> dict[str, Signature]:
    """Parameters may be numbers, pointers to them, and structs of numbers and of such structs."""
    source = _COMMENT.sub("", source)
    types: dict[str, DType | None] = {"void": None, **_SCALARS}
    types |= {name: types[meant] for name, meant in macros.items() if meant in types}
    for name, body in _PLAIN_STRUCT.findall(source):
        fields = [field for line in body.split(";")[:-1] for field in _declared(line, types)]
        types[name] = np.dtype([(field.name, field.dtype) for field in fields], align=True)
    signatures = {}
    for name, listed, opening in _KERNEL.findall(source):
        first, *others = listed.split(",")
        if (first.strip(), opening) != (_FIRST_PARAMETER, _FIRST_STATEMENT):
            raise TypeError(f"{name} must begin with `{_FIRST_PARAMETER}`, `{_FIRST_STATEMENT}`")
        signatures[name] = Signature(name, tuple(_declared(text, types)[0] for text in others))
    return signatures


def _declared(text: str, types: Mapping[str, DType | None]) -> list[Parameter]:
    match = _DECLARATION.fullmatch(" ".join(text.split()))
    if not match or match[1] not in types:
        raise TypeError(f"`{text.strip()}` cannot be passed to a kernel.")
    return [Parameter(name, types[match[1]], bool(match[2])) for name in match[3].split(", ")]
