"""Kernels' parameters, parsed from their source to check arguments, as CuPy checks none."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.interface import Argument, Buffer, Memory
from blobgraph.graph.spec import DType
from blobgraph.sizes import Size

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


@dataclass(frozen=True, eq=False)
class Lasting:
    """Memory that outlasts a segment, and a function that the host calls before each run."""

    memory: Memory
    refresh: Callable[[], None]


class Signature(NamedTuple):
    """A kernel's parameters after its `Run`."""

    kernel: str
    parameters: tuple[Parameter, ...]

    def match(self, arguments: Sequence[Argument]) -> Iterator[tuple[int, int, Parameter, Any]]:
        """Check each argument, and give it with its parameter's number, its offset and its field.

        A struct takes an argument for each field. The arguments may end within an array.
        """
        remaining = deque(arguments)
        for number, parameter in enumerate(self.parameters):
            for place, field, starts_element in _leaves(parameter):
                if starts_element and not remaining:
                    break
                if not remaining:
                    raise TypeError(f"{self.kernel} lacks an argument for {parameter.name}.")
                check = _check_pointer if field.is_pointer else _check_number
                if complaint := check(field, remaining[0]):
                    raise TypeError(f"{parameter.name} of {self.kernel} {complaint}")
                yield number, place, field, remaining.popleft()
        if remaining:
            raise TypeError(f"{self.kernel} was given {len(remaining)} arguments too many.")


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


def _check_pointer(field: Parameter, given: object) -> str | None:
    if given is None or isinstance(given, Lasting):
        return None
    if isinstance(given, Buffer) and (field.dtype is None or given.dtype == field.dtype):
        return None
    described = f"a buffer of {given.dtype}" if isinstance(given, Buffer) else repr(given)
    return (
        f"points to {'memory' if field.dtype is None else field.dtype}, but was given {described}."
    )


def _check_number(field: Parameter, given: Any) -> str | None:
    dtype, number = field.stored, given.value if type(given) is Size else given
    if dtype.kind == "f" and isinstance(number, (float, int, Real)):
        return None
    span = 1 << 8 * dtype.itemsize
    least = -span // 2 if dtype.kind == "i" else 0
    if isinstance(number, (int, Integral)) and least <= int(number) < least + span:
        return None
    return f"takes {dtype}, but was given {number!r}."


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
