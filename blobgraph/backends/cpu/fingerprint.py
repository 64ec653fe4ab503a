"""A digest of a function's code and of all that it refers to, which keys the kernel cache.

It is taken from the live objects, and is much quicker to compute than the IR.
"""

import dis
import hashlib
import sys
from collections.abc import Mapping
from enum import Enum
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from blobgraph.backends.cpu.translator.source import Source, with_nested
from blobgraph.backends.cpu.translator.values import annotations_of

# These are hashed by name only, since the cache is keyed on their versions.
_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"llvmlite", "numpy"}
_TRANSLATOR = f"{__package__}.translator."
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_FLAG_BITS = int(sys.version_info >= (3, 11))  # low bits of LOAD_GLOBAL's argument, below the index


class Fingerprint:
    """A function's digest. `meanings` has the source or the emitter of what kernels call."""

    def __init__(self, value: object, meanings: Mapping[Any, object]) -> None:
        self._meanings, self._hash = meanings, hashlib.sha256()
        self.reached: dict[Any, int] = {}
        """The functions and classes that it depends on, numbered as they were met."""
        self._add(value, frozenset())
        self.digest = self._hash.hexdigest()[:20]

    def _note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def _add(self, value: Any, attributes: frozenset[str]) -> None:
        """Hash a value. Of a module, only the `attributes` that the calling code names count."""
        if isinstance(value, ModuleType):
            self._note(value.__name__)
            if not _is_library(value.__name__):
                for name in sorted(attributes & vars(value).keys()):
                    self._add(vars(value)[name], attributes - {name})
        elif isinstance(value, FunctionType | type):
            self._add_definition(value)
        elif isinstance(value, tuple | list | dict):
            self._note(getattr(value, "_fields", type(value)), len(value))
            for item in value.items() if isinstance(value, dict) else value:
                self._add(item, attributes)
        elif isinstance(value, CodeType):
            self._note(value.co_code, value.co_names, value.co_varnames, value.co_freevars)
            self._add(value.co_consts, attributes)
        elif isinstance(value, Source):
            self._note(value.digest)
        else:
            self._note(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)

    def _add_definition(self, definition: FunctionType | type) -> None:
        self._note(definition.__module__, definition.__qualname__, self.reached.get(definition))
        if definition in self.reached or _is_library(definition.__module__ or ""):
            return
        self.reached[definition] = len(self.reached)
        if isinstance(definition, type):
            methods = [m for m in vars(definition).values() if isinstance(m, FunctionType)]
            members = list(definition) if issubclass(definition, Enum) else []
            fields = annotations_of(definition) if hasattr(definition, "_fields") else []
            layout = [getattr(definition, name, None) for name in ("_fields", "_field_defaults")]
            self._add((definition.__bases__, fields, layout, methods, members), frozenset())
            return
        codes = list(with_nested(definition.__code__))
        names = frozenset(name for code in codes for name in code.co_names)
        read = [definition.__globals__.get(name) for code in codes for name in _globals_of(code)]
        cells = [cell.cell_contents for cell in definition.__closure__ or ()]
        signature = definition.__defaults__, definition.__kwdefaults__, definition.__annotations__
        meaning = self._meanings.get(definition)
        self._add((definition.__code__, signature, cells, read, meaning), names)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES or module.startswith(_TRANSLATOR)


@cache
def _globals_of(code: CodeType) -> list[str]:
    """The globals that the code loads. `co_names` also has attributes, and `dis` is too slow."""
    indices, high = set(), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2]):
        if operation == _LOAD_GLOBAL:
            indices.add((high | low) >> _FLAG_BITS)
        high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
    return [code.co_names[index] for index in sorted(indices)]
