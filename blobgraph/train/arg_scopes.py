"""The table of layers, and their default arguments: the model's and those of `arg_scope`."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from blobgraph.errors import Error, did_you_mean, require

Layer = TypeVar("Layer", bound=Callable[..., Any])
Defaults = dict[str, dict[str, Any]]


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.defaults: Defaults = {}


_current = _Scopes()
_layers: dict[str, Callable[..., Any]] = {}


@contextmanager
def arg_scope(
    single_helper_or_list: Callable[..., Any] | Iterable[Callable[..., Any]] | Defaults,
    **kwargs: Any,
) -> Iterator[Defaults]:
    """Give these layers these default arguments: `with arg_scope([brew.conv], pad=1): ...`.

    It yields all defaults then in force, which a later `arg_scope` takes in place of layers.
    """
    outer, given = _current.defaults, single_helper_or_list
    if isinstance(given, dict):
        require(not kwargs, "An earlier arg_scope is reused as it is, without further arguments.")
        inner = dict(given)
    else:
        names = [layer.__name__ for layer in ([given] if callable(given) else given)]
        inner = outer | {name: outer.get(name, {}) | kwargs for name in names}
    _current.defaults = inner
    try:
        yield inner
    finally:
        _current.defaults = outer


def layer(function: Layer) -> Layer:
    """Let a function whose first parameter is the model take defaults from the scopes."""
    parameters = inspect.signature(function).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    @functools.wraps(function)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        require(
            hasattr(model, "param_init_net"),
            f"brew.{function.__name__} takes a ModelHelper first, not {model!r:.80}.",
        )
        defaults = {k: v for k, v in model.arg_scope.items() if takes_any or k in parameters}  # type: ignore[union-attr]
        defaults |= _current.defaults.get(function.__name__, {})
        for positional in list(parameters)[: len(args)]:
            defaults.pop(positional, None)
        return function(*args, **defaults | kwargs)

    _layers[function.__name__] = scoped
    return cast(Layer, scoped)


def has_helper(helper: str | Callable[..., Any]) -> bool:
    """Whether brew has a layer of this name."""
    return (helper if isinstance(helper, str) else helper.__name__) in _layers


def Register(helper: Callable[..., Any]) -> None:
    """Make `helper(model, ...)` a layer of brew under its own name, with the scopes' defaults."""
    if has_helper(helper):
        raise NameTaken(f'brew already has a layer "{helper.__name__}". Give yours another name.')
    layer(helper)


def find_layer(name: str) -> Callable[..., Any]:
    if name not in _layers:
        raise AttributeError(
            f'blobgraph\'s brew has no layer "{name}"; docs/from-caffe2.md lists what is missing.'
            + did_you_mean(name, _layers)
        )
    return _layers[name]


class NameTaken(Error, AttributeError):
    """Also an AttributeError, which is what programs written for Caffe2 catch."""
