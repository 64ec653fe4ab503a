"""Pickles read as data. Nothing that a file names is ever imported or called.

`pickle.Unpickler` will not do even with a restricted `find_class`: a few bytes make it allocate
gigabytes for its memo, or overflow the C stack as it hashes a nested key.
"""

import io
import pickletools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from blobgraph.errors import Error, require

MAX_INSTRUCTIONS = 2_000_000

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING"),  # Python 2's, which come as Latin-1
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}


@dataclass(frozen=True)
class Name:
    """Stands for a class or function that a pickle names, as in `collections.OrderedDict`."""

    path: str

    def __repr__(self) -> str:
        return f"<{self.path}>"


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """Stands for what a call would return, with all that the pickle then puts into it."""

    function: str
    arguments: tuple[Any, ...]
    state: Any = None
    elements: list[Any] = field(default_factory=list)
    entries: list[tuple[Any, Any]] = field(default_factory=list)


@dataclass(eq=False, repr=False, slots=True)
class Reference:
    """Stands for data that is kept outside the pickle."""

    key: Any


def parse(
    stream: io.BytesIO, known: Mapping[str, Any] | None = None, limit: int = MAX_INSTRUCTIONS
) -> tuple[Any, list[Reference]]:
    """The next pickle in the stream, and its references, but for those that `known` resolves.

    Dicts come as calls, so none is hashed.
    """
    machine = _Machine(known or {})
    too_long = f"It is past the limit of {limit / 1e6:.3g} million instructions."
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            require(count < limit, too_long)
            machine.step(opcode.name, argument)
        return machine.stack.pop(), machine.references
    except (ValueError, LookupError, DeprecationWarning) as error:
        raise Error(f"It is cut short or damaged ({error!s:.100}).") from None


class _Machine:
    """Pickle's stack machine, building stand-ins in place of objects."""

    def __init__(self, known: Mapping[str, Any]) -> None:
        self._known = known
        self.stack: list[Any] = []
        self.references: list[Reference] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = self.stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "MARK":
                self._outer_stacks.append(self.stack)
                self.stack = []
            case "POP":
                self.stack.pop()
            case "POP_MARK":
                self._take_marked()
            case "BUILD":
                (state,) = self._take(1)
                self._top_call().state = state
            case "APPEND" | "APPENDS" | "ADDITEMS":
                elements = self._take(1) if opcode == "APPEND" else self._take_marked()
                top = self.stack[-1]
                (top if isinstance(top, list) else self._top_call().elements).extend(elements)
            case "SETITEM" | "SETITEMS":
                flat = self._take(2) if opcode == "SETITEM" else self._take_marked()
                self._top_call().entries.extend(zip(flat[::2], flat[1::2], strict=True))
            case _:
                value = self._make(opcode, argument)
                self.stack.append(value)

    def _make(self, opcode: str, argument: Any) -> Any:
        if opcode in _LITERALS:
            if isinstance(argument, int) and argument.bit_length() > 1024:
                raise ValueError("a number too long to print")
            return argument
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        match opcode:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "EMPTY_DICT":
                return Call("builtins.dict", ())
            case "TUPLE" | "FROZENSET":
                return tuple(self._take_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(int(opcode[-1])))
            case "GLOBAL":
                return Name(argument.replace(" ", "."))
            case "BINPERSID":
                if isinstance(key := self.stack.pop(), str) and key in self._known:
                    return self._known[key]
                self.references.append(Reference(key))
                return self.references[-1]
            case "OBJ":
                operands = self._take_marked()
                return _combine(operands[0], tuple(operands[1:]))
            case "NEWOBJ_EX":
                return _combine(*self._take(3)[:2])
            case "STACK_GLOBAL" | "REDUCE" | "NEWOBJ":
                return _combine(*self._take(2))
        raise ValueError(f"unexpected instruction {opcode}")

    def _take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _take_marked(self) -> list[Any]:
        marked, self.stack = self.stack, self._outer_stacks.pop()
        return marked

    def _top_call(self) -> Call:
        top = self.stack[-1]
        if not isinstance(top, Call):
            raise ValueError(f"a {type(top).__name__} in place of an object")
        return top


def _combine(first: Any, second: Any) -> Name | Call:
    """A module and a name in it, or a function and its arguments."""
    match first, second:
        case str(), str():
            return Name(f"{first:.200}.{second:.200}")
        case Name(path) | Call(path) | Reference(("module", Name(path), *_)), tuple():
            return Call(path, second)
    raise ValueError("a call of what is no function")
