"""Whether a user's `run` depends on nothing but its inputs and arguments.

A traced `run` is called once, when the net is compiled. If it read a variable that changes later,
drew random numbers or printed, its kernel would do something else than calling it each time does.
"""

import builtins
import dis
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.graph.operator import Operator

_PURE_PACKAGES = {"numpy", "math", "operator", "functools", "itertools", "blobgraph"}
_PURE_BUILTINS = (
    *(abs, all, any, bool, dict, divmod, enumerate, filter, float, int, len, list, map, max, min),
    *(
        pow,
        range,
        reversed,
        round,
        set,
        slice,
        sorted,
        sum,
        super,
        tuple,
        zip,
        TypeError,
        ValueError,
    ),
)
_IMPURE_NAMES = {"random", "rng", "load", "loadtxt", "genfromtxt", "fromfile", "FetchBlob", "blobs"}
_IMPURE_CODES = {"STORE_ATTR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_GLOBAL", "IMPORT_NAME"}
_HANDLERS = {"PUSH_EXC_INFO", "SETUP_FINALLY"}  # they could swallow `Untraceable`


def is_built_in(definition: Any) -> bool:
    return str(definition.__module__).startswith("blobgraph.")


def check_purity(op: Operator) -> None:
    """Raise `Untraceable` unless the code that `run` reaches is clearly pure."""
    if is_built_in(type(op)):
        return
    waiting, seen = [inspect.getattr_static(op, "run")], set()
    while waiting:
        function = waiting.pop()
        if not isinstance(function, FunctionType):
            raise Untraceable("it is not a plain function")
        if function not in seen:
            seen.add(function)
            waiting += _callees(function, op)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _callees(function: FunctionType, op: Operator) -> Iterator[Any]:
    """The functions that this one names. Whatever else it names must be unable to change."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    named = {name: cell.cell_contents for name, cell in cells if name != "__class__"}
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    if not all(isinstance(default, int | float | str | None) for default in defaults):
        raise Untraceable("one of its default values could change")
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in _IMPURE_CODES:
            raise Untraceable(f'it changes or imports "{name}"')
        if instruction.opname in _HANDLERS:
            raise Untraceable("it has a `try` or `with` statement")
        if instruction.opname == "LOAD_GLOBAL":
            named[name] = function.__globals__.get(name, getattr(builtins, name, None))
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            if name in _IMPURE_NAMES or (name in vars(op) and name not in _fixed_names(op)):
                raise Untraceable(f'it uses "{name}", which can change from run to run')
            if name not in op.schema().parameters:
                owners = (vars(kind) for kind in type(op).__mro__ if not is_built_in(kind))
                named |= {
                    f"self.{name}" + " " * at: o[name] for at, o in enumerate(owners) if name in o
                }
    for name, value in named.items():
        if isinstance(value, FunctionType) and not _is_pure_library(value):
            yield value
        elif not _is_pure_library(value):
            raise Untraceable(
                f'it reads "{name.strip()}", which could change; make that an argument'
            )


def _fixed_names(op: Operator) -> set[str]:
    return {*op.schema().parameters, "input_names", "output_names"}


def _is_pure_library(value: Any) -> bool:
    if isinstance(value, np.ufunc) or any(value is pure for pure in _PURE_BUILTINS):
        return True
    if not (isinstance(value, ModuleType) or callable(value)):
        return False
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    package, *inner = str(module).lstrip("_").split(".")
    if package == "blobgraph":
        return inner[:1] in (["ops"], ["errors"], ["compiler"])
    return package in _PURE_PACKAGES and "random" not in inner
