"""The Python functions behind `net.Python`. A NetDef refers to them by token only."""

from collections.abc import Callable
from typing import Any, NamedTuple

from blobgraph.errors import Error
from blobgraph.locks import fork_safe_lock


class PythonFunctions(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Any] | None
    pass_workspace: bool


_by_token: dict[str, PythonFunctions] = {}
_lock = fork_safe_lock()


def function_name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def register_functions(functions: PythonFunctions) -> str:
    """A new token for the functions."""
    name = function_name(functions.forward)
    with _lock:
        token = f"{name}:{len(_by_token)}" if name in _by_token else name
        _by_token[token] = functions
    return token


def find_functions(token: str) -> PythonFunctions:
    if token not in _by_token:
        raise Error(
            f'The function "{token}" is not registered in this process. A NetDef holds no code: '
            "build the net here with net.Python(function)."
        )
    return _by_token[token]
