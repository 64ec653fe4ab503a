"""Kernels' parameters, parsed from their source to check arguments, as CuPy checks none."""

import re
import struct
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.interface import Argument, Buffer, Locate, Memory
from blobgraph.graph.spec import Array, DType

_SCALARS: dict[str, DType] = {
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_ADDRESS = np.dtype(np.uintp)
MAX_PARAMETER_BYTES = 4096 - 16  # of a kernel, beside its `Run`

_COMMENT = re.compile(r"//.*")
_PLAIN_STRUCT = re.compile(r"^struct (\w+) \{([^{}()&]*)\};", re.MULTILINE)
_KERNEL = re.compile(r"^KERNEL (\w+)\(([^)]*)\)\s*\{\s*([^;]*;)", re.MULTILINE)
_DECLARATION = re.compile(
    r"(?:const )?([\w ]+?)(\*?)(?: __restrict__)? (\w+(?:, \w+)*)(?:\[(\w+)\])?"
)
_FIRST_PARAMETER, _FIRST_STATEMENT = "Run run", "if (run.has_ended()) return;"


class Parameter(NamedTuple):
    """A kernel's parameter, or a struct's field."""

    name: str
    dtype: DType | None
    """The dtype of the value, or of what it points to. None stands for void."""
    is_pointer: bool
    fields: tuple["Parameter", ...] = ()
    length: int | None = None
    """The number of elements, if it is an array."""

    @property
    def stored(self) -> DType:
        element = _ADDRESS if self.is_pointer or self.dtype is None else self.dtype
        return element if self.length is None else np.dtype((element, self.length))


class Record(NamedTuple):
    """A struct that holds pointers, which are still to be filled in."""

    value: Array
    pointers: list[tuple[int, Buffer]]
    """Each pointer's byte offset in the struct, and its buffer."""

    def located(self, locate: Locate) -> Array:
        value = self.value.copy()
        words = value.reshape(1).view(_ADDRESS)
        for place, buffer in self.pointers:
            words[place // _ADDRESS.itemsize] = locate(buffer.storage).address + buffer.offset
        return value


@dataclass(frozen=True, eq=False)
class Lasting:
    """Memory that outlasts a segment, and a function that the host calls before each run."""

    memory: Memory
    refresh: Callable[[], None]


class Signature(NamedTuple):
    """A kernel's parameters after its `Run`."""

    kernel: str
    parameters: tuple[Parameter, ...]

    def convert(self, arguments: Sequence[Argument]) -> list[Any]:
        """A buffer, record, None or NumPy value for each parameter.

        A struct takes an argument for each field. If the arguments end within an array, the rest of
        it is zeros. A pointer outside a struct also takes a `Lasting`.
        """
        remaining, converted = deque(arguments), []
        for parameter in self.parameters:
            try:
                converted.append(_take(parameter, remaining))
            except IndexError:
                raise TypeError(f"{self.kernel} lacks an argument for {parameter.name}.") from None
            except TypeError as error:
                raise TypeError(f"{parameter.name} of {self.kernel} {error}") from None
        if remaining:
            raise TypeError(f"{self.kernel} was given {len(remaining)} arguments too many.")
        return converted


def _take(parameter: Parameter, arguments: deque[Argument]) -> Any:
    if parameter.is_pointer:
        argument: Any = arguments.popleft()
        return argument if isinstance(argument, Lasting) else _pointer(parameter, argument)
    if not parameter.fields:
        return parameter.stored.type(_number(parameter, arguments.popleft()))
    record = Record(np.zeros((), parameter.stored), [])
    memory = record.value.reshape(1).view(np.uint8).data
    for place, field, starts_element in _leaves(parameter):
        if starts_element and not arguments:
            break
        if not field.is_pointer:
            struct.pack_into(field.stored.char, memory, place, _number(field, arguments.popleft()))
        elif buffer := _pointer(field, arguments.popleft()):
            record.pointers.append((place, buffer))
    return record if record.pointers else record.value


@cache
def _leaves(field: Parameter) -> list[tuple[int, Parameter, bool]]:
    """Each number or pointer in a field: its offset, itself, and whether it starts an element."""
    if field.length is not None:
        element = field._replace(length=None)
        return [
            (index * element.stored.itemsize + place, leaf, starts or place == 0)
            for index in range(field.length)
            for place, leaf, starts in _leaves(element)
        ]
    if not (members := field.stored.fields):
        return [(0, field, False)]
    return [
        (members[member.name][1] + place, leaf, starts)
        for member in field.fields
        for place, leaf, starts in _leaves(member)
    ]


def _pointer(parameter: Parameter, buffer: Argument) -> Buffer | None:
    dtype = parameter.dtype
    if buffer is None or (isinstance(buffer, Buffer) and (dtype is None or buffer.dtype == dtype)):
        return buffer
    given = f"a buffer of {buffer.dtype}" if isinstance(buffer, Buffer) else repr(buffer)
    raise TypeError(f"points to {'memory' if dtype is None else dtype}, but was given {given}.")


def _number(parameter: Parameter, number: Any) -> Any:
    dtype = parameter.stored
    if dtype.kind == "f" and isinstance(number, (float, int, Real)):
        return number
    span = 1 << 8 * dtype.itemsize
    least = -span // 2 if dtype.kind == "i" else 0
    if isinstance(number, (int, Integral)) and least <= int(number) < least + span:
        return int(number)
    raise TypeError(f"takes {dtype}, but was given {number!r}.")


def read_signatures(source: str, macros: Mapping[str, str]) -> dict[str, Signature]:
    """Parameters may be numbers, pointers to them, and structs of these, of structs and arrays."""
    source = _COMMENT.sub("", source)
    types = {
        name: Parameter("", dtype, False) for name, dtype in {"void": None, **_SCALARS}.items()
    }
    types |= {name: types[meant] for name, meant in macros.items() if meant in types}
    for name, body in _PLAIN_STRUCT.findall(source):
        fields = [
            field for line in body.split(";")[:-1] for field in _declared(line, types, macros)
        ]
        dtype = np.dtype([(field.name, field.stored) for field in fields], align=True)
        types[name] = Parameter("", dtype, False, tuple(fields))
    signatures = {}
    for name, listed, opening in _KERNEL.findall(source):
        first, *others = listed.split(",")
        if (first.strip(), opening) != (_FIRST_PARAMETER, _FIRST_STATEMENT):
            raise TypeError(f"{name} must begin with `{_FIRST_PARAMETER}`, `{_FIRST_STATEMENT}`")
        parameters = tuple(_declared(text, types, macros)[0] for text in others)
        if sum(parameter.stored.itemsize for parameter in parameters) > MAX_PARAMETER_BYTES:
            raise TypeError(f"The parameters of {name} take more than {MAX_PARAMETER_BYTES} bytes.")
        signatures[name] = Signature(name, parameters)
    return signatures


def _declared(
    text: str, types: Mapping[str, Parameter], macros: Mapping[str, str]
) -> list[Parameter]:
    match = _DECLARATION.fullmatch(" ".join(text.split()))
    if not match or match[1] not in types:
        raise TypeError(f"`{text.strip()}` cannot be passed to a kernel.")
    length = int(macros.get(match[4], match[4])) if match[4] else None
    kind = types[match[1]]._replace(is_pointer=bool(match[2]), length=length)
    return [kind._replace(name=name) for name in match[3].split(", ")]
