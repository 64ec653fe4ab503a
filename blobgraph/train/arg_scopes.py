"""The table of layers, and their default arguments: the model's and those of `arg_scope`."""

import functools
import inspect
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.definitions import FIELDS
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.strays import HINTS, customary_strays, unknown_argument

Layer = TypeVar("Layer", bound=Callable[..., Any])
Defaults = dict[str, dict[str, Any]]


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.defaults: Defaults = {}


_current = _Scopes()
_layers: dict[str, Callable[..., Any]] = {}
_layer_keywords: dict[str, list[str]] = {}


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


def layer_of(op_type: str, helper: Callable[..., Any] | None = None) -> Callable[[Layer], Layer]:
    """`layer`, for one that passes its further keywords to this operator, or first to a helper."""
    return lambda function: layer(function, op_type, helper)


def layer(
    function: Layer, op_type: str | None = None, helper: Callable[..., Any] | None = None
) -> Layer:
    """Let a function whose first parameter is the model take defaults from the scopes."""
    name, parameters = function.__name__, inspect.signature(function).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    own = _keywords(function) + (_keywords(helper) if helper else [])

    @functools.wraps(function)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        model: Any = args[0] if args else kwargs.get("model")
        require(
            hasattr(model, "param_init_net"),
            f"brew.{name} takes a ModelHelper first, not {model!r:.80}.",
        )
        known = dict.fromkeys([*own, *OPERATORS[op_type].schema().parameters] if op_type else own)
        taken = {*known, *FIELDS, *customary_strays(op_type)} if op_type else known
        is_open = takes_any and not op_type  # a program's own layer, which may read anything
        defaults = {k: v for k, v in model.arg_scope.items() if is_open or k in taken}
        _check_model_wide(model.arg_scope.keys() - defaults.keys() - HINTS, model.name)
        defaults |= _current.defaults.get(name, {})
        for positional in list(parameters)[: len(args)]:
            defaults.pop(positional, None)
        given = defaults | kwargs
        # Before it makes its parameters, which the corrected call would find and keep as they are.
        for key in given if op_type else ():
            if key not in taken and given[key] is not None:
                raise Error(f"brew.{name}: {unknown_argument(key, list(known)[1:])}")
        return function(*args, **given)

    _layers[name], _layer_keywords[name] = scoped, own
    return cast(Layer, scoped)


def _keywords(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def _check_model_wide(names: Collection[str], model_name: str) -> None:
    """A model's defaults need not suit every layer, but must suit some."""
    if names:
        known = {key for op in OPERATORS.values() for key in op.schema().parameters}
        known.update(FIELDS, HINTS, *_layer_keywords.values())
        for name in names:
            if name not in known:
                raise Error(
                    f'The arg_scope of model "{model_name}" has "{name}", which no layer takes.'
                    + did_you_mean(name, known)
                )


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
