"""The Python functions behind `net.Python`. A NetDef refers to them by token only.

The registry holds them weakly. They live while a Net, the NetDef of a Net or a created operator
names their token, or while the program holds them itself.
"""

import inspect
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from blobgraph.errors import Error, require
from blobgraph.graph.dataflow import all_operators
from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import Argument, NetDef

Function: TypeAlias = Callable[..., Any]
Given: TypeAlias = Function | tuple[Function, Any, Any]
Wrapper: TypeAlias = Callable[[Function], Function]
_Reference: TypeAlias = Callable[[], Function | None]


class PythonFunctions(NamedTuple):
    forward: Function
    backward: Function | None
    pass_workspace: bool


Held: TypeAlias = dict[str, PythonFunctions]
"""Strong references to functions, by token. The registry itself has only weak ones."""

_registry: dict[str, tuple[_Reference, _Reference | None, bool]] = {}
_counts = Counter[str]()
_orphans: dict[int, tuple[NetDef, Held]] = {}
_lock = fork_safe_lock()


class Factory:
    """Stands for the function that it makes, anew for each operator."""

    def __init__(self, make: Function, args: Any, kwargs: Any, wrap: Wrapper) -> None:
        self.__name__ = function_name(make)
        self._make, self._wrap = partial(make, *args, **kwargs), wrap

    def __call__(self) -> Function:
        return self._wrap(self._make())


def _prepared(given: Given, wrap: Wrapper) -> Function:
    if isinstance(given, tuple) and len(given) == 3 and callable(given[0]):
        return Factory(*given, wrap)
    if not callable(given):
        raise Error(f"A Python operator takes a function, not {given!r:.80}.")
    return wrap(given)


def python_functions(
    forward: Given, backward: Given | None, wrap: Wrapper | None, pass_workspace: bool
) -> PythonFunctions:
    wrap = wrap or (lambda function: function)
    require(callable(wrap), f"python_func_type wraps a function, so it cannot be {wrap!r:.80}.")
    return PythonFunctions(
        _prepared(forward, wrap), _prepared(backward, wrap) if backward else None, pass_workspace
    )


def function_name(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _weakly(function: Function) -> _Reference:
    """A weak reference; but a strong one to a plain function, which keeps no data alive."""
    if inspect.isfunction(function) and not any(
        (function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function))
    ):
        return lambda: function
    try:
        return weakref.WeakMethod(function) if inspect.ismethod(function) else weakref.ref(function)
    except TypeError:  # such as an object with __slots__
        return lambda: function


def register_functions(functions: PythonFunctions) -> str:
    """Register the functions, and return a new token for them."""
    forward, backward, pass_workspace = functions
    name = function_name(forward)
    with _lock:
        token = f"{name}:{_counts.total()}" if _counts[name] else name
        _counts[name] += 1
        _registry[token] = _weakly(forward), backward and _weakly(backward), pass_workspace
    return token


def living_functions(token: str) -> PythonFunctions | None:
    if token not in _registry:
        return None
    to_forward, to_backward, pass_workspace = _registry[token]
    forward, backward = to_forward(), to_backward and to_backward()
    if forward is None or (to_backward and backward is None):
        return None
    return PythonFunctions(forward, backward, pass_workspace)


def find_functions(token: str) -> PythonFunctions:
    if functions := living_functions(token):
        return functions
    if token in _registry:
        raise Error(
            f'The function "{token}" was freed with the Net that it was given to. While you use a '
            "copy of that net's NetDef, hold on to the Net or to the function."
        )
    raise Error(
        f'The function "{token}" is not registered in this process. A NetDef holds no code: '
        "build the net here with net.Python(function)."
    )


def functions_in(net: NetDef) -> Held:
    """The functions that the net and the nets within it name."""
    tokens = (token for token, _ in _tokens_in(net)) if _registry else ()
    return {token: found for token in tokens if (found := living_functions(token))}


def register_anew(net: NetDef, held: Held) -> None:
    """Give a net from another process new tokens, since its own may mean other functions here."""
    renamed = {token: register_functions(functions) for token, functions in held.items()}
    for token, argument in _tokens_in(net):
        argument.s = renamed.get(token, token).encode()


def _tokens_in(net: NetDef) -> list[tuple[str, Argument]]:
    arguments = (arg for op in all_operators(net) for arg in op.arg if arg.name == "token")
    return [(argument.s.decode(errors="replace"), argument) for argument in arguments]


def outlive(net: NetDef) -> None:
    """Keep a NetDef's functions when its Net is gone, since the program may still hold it."""
    if held := functions_in(net):
        _orphans[id(net)] = net, held


def free_unused_functions(living: Iterable[tuple[NetDef, Held]]) -> None:
    """Let go of the NetDefs that only `outlive` holds. `living` are those of all Nets."""
    with _lock:
        # Messages allow no weak references. The two counted are the pair's and the call's.
        orphans = _orphans.copy()
        unused = [key for key, pair in orphans.items() if sys.getrefcount(pair[0]) <= 2]
        if unused:
            for net, held in [*living, *orphans.values()]:  # they may have copied operators since
                held |= functions_in(net)
        for key in unused:
            del _orphans[key]
