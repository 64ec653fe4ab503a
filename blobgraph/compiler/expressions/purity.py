"""Whether a user's `run` depends on nothing but its inputs and arguments.

A traced `run` is called once, when the net is compiled. If it read a variable that changes later,
drew random numbers or printed, its kernel would do something else than calling it each time does.
"""

import builtins
import dis
import inspect
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.graph.operator import Operator, is_built_in

_PURE_PACKAGES = {"numpy", "math", "operator", "functools", "itertools"}
_OWN_PURE_MODULES = "blobgraph.ops", "blobgraph.errors", "blobgraph.graph.spec"
_PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "dict", "divmod", "enumerate", "filter", "float", "int", "len"),
    *("list", "map", "max", "min", "pow", "range", "reversed", "round", "set", "slice", "sorted"),
    *("sum", "super", "tuple", "zip"),
}
# What the pure packages have that uses chance, files, the clock or settings, or that could tell a
# symbol from an array.
_IMPURE_NAMES = {
    *("random", "rng", "matlib", "datetime64", "warn", "lib", "ctypeslib", "testing", "info"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "DataSource"),
    *("save", "savez", "savez_compressed", "savetxt", "tofile", "dump"),
    *("seterr", "geterr", "seterrcall", "set_printoptions", "get_printoptions"),
    *("attrgetter", "methodcaller", "isscalar", "iterable", "singledispatch"),
}
_IMPURE_CODES = {"STORE_ATTR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_GLOBAL", "IMPORT_NAME"}
_STATEMENTS = {  # a handler could swallow `Untraceable`
    **dict.fromkeys(("PUSH_EXC_INFO", "SETUP_FINALLY", "SETUP_WITH"), "`try` or `with`"),
    **dict.fromkeys(("MATCH_CLASS", "MATCH_SEQUENCE"), "`match`"),
    "LOAD_BUILD_CLASS": "`class`",
}
_ATTRIBUTE_CODES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_SIZES = {"shape", "size", "len"}
_DECISION = re.compile("JUMP.*_IF|COMPARE_OP|CONTAINS_OP|MODULO|FLOOR_DIV|^(%|//|min|max)")


def check_purity(op: Operator) -> None:
    """Raise `Untraceable` unless the code that `run` reaches is clearly pure."""
    if is_built_in(type(op)):
        return
    if hasattr(op, "__getattr__") or type(op).__getattribute__ is not object.__getattribute__:
        raise Untraceable("its class computes its attributes")
    _reached(op)


def may_decide_by_size(op: Operator) -> bool:
    """Whether a user's code reads a size, and has a way to treat some sizes unlike the others."""
    own = (function for function in _reached(op) if not _is_trusted(function))
    words = {
        word
        for function in own
        for i in _instructions(function.__code__)
        for word in (i.opname, i.argrepr, i.argval)
        if isinstance(word, str)
    }
    return bool(words & _SIZES) and any(map(_DECISION.search, words))


def _is_trusted(function: FunctionType) -> bool:
    module: str = function.__globals__.get("__name__", "")
    return module.startswith("blobgraph.ops.") or module == Operator.__module__


def _reached(op: Operator) -> set[FunctionType]:
    waiting, seen = list(_attribute(op, "run")), set()
    while waiting:
        function = waiting.pop()
        if function not in seen:
            seen.add(function)
            waiting += _callees(function, op)
    return seen


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _callees(function: FunctionType, op: Operator) -> Iterator[FunctionType]:
    """The functions that this one names. Whatever else it names must be unable to change.

    A built-in method is trusted, but it may call one that the user's class overrides.
    """
    is_trusted = _is_trusted(function)
    for instruction in _instructions(function.__code__):
        code, name = instruction.opname, instruction.argval
        if code in _ATTRIBUTE_CODES:
            yield from _attribute(op, name, is_trusted)
        elif is_trusted:
            continue
        elif code in _IMPURE_CODES:
            raise Untraceable(f'it changes or imports "{name}"')
        elif code in _STATEMENTS:
            raise Untraceable(f"it has a {_STATEMENTS[code]} statement")
        elif code == "LOAD_GLOBAL":
            yield from _followed(name, function.__globals__.get(name, vars(builtins).get(name)))
    for name, value in () if is_trusted else _carried(function):
        yield from _followed(name, value)


def _carried(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Its enclosed variables, its attributes, and those of its defaults that can change."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        if name != "__class__":
            yield name, cell.cell_contents
    yield from vars(function).items()
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty and not _is_literal(parameter.default):
            yield name, parameter.default


def _is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def _attribute(op: Operator, name: str, is_trusted: bool = False) -> Iterator[FunctionType]:
    """The methods that an attribute of this name could be. Any object might be the operator."""
    is_argument = name in op.schema().parameters
    is_state = name in vars(op) and name not in ("input_names", "output_names")
    if not (is_argument or is_trusted) and (is_state or name in _IMPURE_NAMES or name[:2] == "__"):
        raise Untraceable(f'it uses "{name}", which can change from run to run or has effects')
    for kind in type(op).__mro__:
        member = vars(kind).get(name)
        member = getattr(member, "fget" if isinstance(member, property) else "__func__", member)
        if isinstance(member, FunctionType):
            yield member
        elif name in vars(kind) and not is_argument and not is_built_in(kind):
            yield from _followed(f"self.{name}", member)


def _followed(name: str, value: Any) -> Iterator[FunctionType]:
    """The value, if it is a function whose code must be looked at."""
    if _is_pure_library(value):
        return
    if not isinstance(value, FunctionType) or _is_pure_module(value.__globals__.get("__name__")):
        is_code = callable(value) or isinstance(value, ModuleType)
        worry = "have effects" if is_code else "change; make that an argument"
        raise Untraceable(f'it uses "{name}", which could {worry}')
    yield value


def _is_pure_module(name: Any) -> bool:
    parts = str(name).lstrip("_").split(".")
    is_listed = parts[0] in _PURE_PACKAGES or str(name).startswith(_OWN_PURE_MODULES)
    return is_listed and _IMPURE_NAMES.isdisjoint(parts)


def _is_pure_library(value: Any) -> bool:
    """It must be a library's own, and not made from the user's things, as a `partial` is."""
    if isinstance(value, ModuleType):
        return _is_pure_module(value.__name__)
    name = getattr(value, "__name__", "") if callable(value) else ""
    module = "numpy" if isinstance(value, np.ufunc) else str(getattr(value, "__module__", ""))
    if not name or getattr(sys.modules.get(module), name, None) is not value:
        return False
    if module == "builtins":
        return name in _PURE_BUILTINS or (isinstance(value, type) and issubclass(value, Exception))
    return _is_pure_module(module) and name not in _IMPURE_NAMES
