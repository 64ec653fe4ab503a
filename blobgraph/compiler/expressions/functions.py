"""NumPy's functions on symbols, in terms of the primitives."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from blobgraph.backends.loops import REDUCTIONS
from blobgraph.compiler.expressions.expression import Expression, Untraceable
from blobgraph.compiler.expressions.symbols import (
    FLOAT64,
    FUNCTIONS,
    Symbol,
    as_symbol,
    common_dtype,
    converted,
    power,
    primitive,
)
from blobgraph.graph.spec import BOOL, Shape

F = TypeVar("F", bound=Callable[..., Any])


def erf(x: Any) -> Any:
    """The error function, which NumPy lacks."""
    if isinstance(x, Symbol):
        return primitive("erf", x.dtype, [x.expression])
    return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)


def _stands_for(*functions: Any) -> Callable[[F], F]:
    def register(replacement: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, replacement))
        return replacement

    return register


def _axes(x: Symbol, axis: Any) -> Shape:
    listed = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    return tuple(range(x.ndim)[at] for at in listed)


# ---- Functions of each element ----


def _truth(x: Any) -> Any:
    return as_symbol(x).astype(bool)


def _same(x: Symbol) -> Symbol:
    return Symbol(x.expression, is_weak=x.is_weak)


@_stands_for(np.where)
def _where(condition: Any, chosen: Any, otherwise: Any) -> Symbol:
    dtype = common_dtype(chosen, otherwise)
    operands = converted(condition, BOOL), converted(chosen, dtype), converted(otherwise, dtype)
    return primitive("where", dtype, operands)


@_stands_for(np.clip)
def _clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@_stands_for(np.sign)
def _sign(x: Any) -> Any:
    return np.where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


@_stands_for(np.full_like)
def _full_like(x: Symbol, value: Any, dtype: Any = None) -> Symbol:
    return Symbol(converted(value, np.dtype(dtype or x.dtype)).broadcast(x.shape))


FUNCTIONS |= {
    np.positive: _same,
    np.copy: lambda x: Symbol(x.expression),
    np.power: power,
    np.square: lambda x: x * x,
    np.greater: lambda a, b: np.less(b, a),
    np.greater_equal: lambda a, b: np.less_equal(b, a),
    np.logical_and: lambda a, b: _truth(a) & _truth(b),
    np.logical_or: lambda a, b: _truth(a) | _truth(b),
    np.logical_xor: lambda a, b: _truth(a) ^ _truth(b),
    np.logical_not: lambda x: _truth(x) ^ True,
    np.invert: lambda x: x ^ ~np.zeros((), x.dtype),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == np.inf,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.zeros_like: partial(_full_like, value=0),
    np.ones_like: partial(_full_like, value=1),
}

# ---- Reductions ----


def _reduce(kind: str, x: Symbol, axis: Any, keepdims: bool) -> Symbol:
    axes = _axes(x, axis)
    kept = tuple(1 if at in axes else size for at, size in enumerate(x.shape))
    result = x.expression
    if kept != x.shape:
        result = Expression(kind, kept, x.dtype, (result,), axes)
    shape = kept if keepdims else tuple(size for at, size in enumerate(kept) if at not in axes)
    return Symbol(result.reshaped(shape))


@_stands_for(np.sum)
def _sum(x: Symbol, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Symbol:
    """Floats are always added up in double precision."""
    dtype = np.zeros(1, x.dtype).sum(dtype=dtype).dtype
    terms = x.astype(dtype).astype(FLOAT64 if dtype.kind == "f" else dtype)
    return _reduce("max" if dtype == BOOL else "sum", terms, axis, keepdims).astype(dtype)


@_stands_for(np.mean)
def _mean(x: Symbol, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = _sum(x, axis, FLOAT64, keepdims=keepdims)
    return (total / (x.size // total.size)).astype(np.zeros(1, x.dtype).mean(dtype=dtype).dtype)


@_stands_for(np.var)
def _var(x: Symbol, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _mean((x - _mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)


def _extreme(
    kind: str, x: Symbol, axis: Any = None, *, keepdims: bool = False, initial: Any = None
) -> Any:
    result = _reduce(kind, x, axis, keepdims)
    combine = getattr(np, REDUCTIONS[kind])
    return result if initial is None else combine(result, np.array(initial, x.dtype))


FUNCTIONS |= {
    **dict.fromkeys((np.max, np.amax), partial(_extreme, "max")),
    **dict.fromkeys((np.min, np.amin), partial(_extreme, "min")),
    np.any: lambda x, *axis, **options: _extreme("max", _truth(x), *axis, **options),
    np.all: lambda x, *axis, **options: _extreme("min", _truth(x), *axis, **options),
    np.std: lambda *arguments, **options: np.sqrt(_var(*arguments, **options)),
    np.vdot: lambda a, b: (a.ravel() * b.ravel()).sum(),
}

# ---- Rearranging ----


def _as_numpy_shapes(function: Callable[..., Any]) -> Callable[..., Symbol]:
    """For a function that only reshapes."""
    return lambda x, *arguments, **options: x.reshape(
        function(np.broadcast_to(False, x.shape), *arguments, **options).shape
    )


def _as_numpy_permutes(function: Callable[..., Any]) -> Callable[..., Symbol]:
    """For a function that only permutes axes. It gets an empty array with each axis's number."""
    return lambda x, *arguments, **options: x.transpose(
        function(np.empty(range(x.ndim), bool), *arguments, **options).shape
    )


@_stands_for(np.broadcast_to)
def _broadcast_to(x: Symbol, shape: Any) -> Symbol:
    checked = np.broadcast_to(np.broadcast_to(False, x.shape), shape).shape
    return x.view_as(x.expression.broadcast(checked))


@_stands_for(np.flip)
def _flip(x: Symbol, axis: Any = None) -> Symbol:
    axes = _axes(x, axis)
    return x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]


@_stands_for(np.split)
def _split(x: Symbol, sections: Any, axis: int = 0) -> list[Symbol]:
    parts = np.split(np.broadcast_to(False, x.shape), sections, axis)
    sizes = [part.shape[axis] for part in parts]
    if sum(sizes) != x.shape[axis]:
        raise Untraceable("it splits an array into parts that overlap")
    spans = zip(itertools.accumulate(sizes, initial=0), sizes)
    return [x.view_as(x.expression.sliced(axis % x.ndim, *span)) for span in spans]


@_stands_for(np.concatenate)
def _concatenate(parts: Sequence[Any], axis: int = 0) -> Symbol:
    dtype, axis = common_dtype(*parts), range(parts[0].ndim)[axis]
    if len({(*part.shape[:axis], *part.shape[axis + 1 :], part.ndim) for part in parts}) > 1:
        raise Untraceable("it joins arrays whose shapes do not fit")
    operands = tuple(converted(part, dtype) for part in parts if part.size)
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    if len(operands) == 1:
        return Symbol(operands[0])
    return Symbol(Expression("concatenate", tuple(shape), dtype, operands, axis))


@_stands_for(np.pad)
def _pad(x: Symbol, widths: Any, mode: str = "constant", constant_values: float = 0) -> Symbol:
    if mode != "constant" or np.ndim(constant_values):
        raise Untraceable("it pads with something other than one constant")
    filler = np.array(constant_values).astype(x.dtype)
    for axis, pair in reversed(list(enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()))):
        shapes = ((*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in pair)
        before, after = (np.broadcast_to(filler, shape) for shape in shapes)
        x = _concatenate([before, x, after], axis)
    return x


@_stands_for(np.repeat)
def _repeat(x: Symbol, repeats: Any, axis: int) -> Symbol:
    if np.ndim(repeats):
        raise Untraceable("it repeats elements unevenly")
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis:][1:]
    spread = _broadcast_to(x.reshape(*before, size, 1, *after), (*before, size, repeats, *after))
    return spread.reshape(*before, size * repeats, *after)


FUNCTIONS |= {
    **{f: _as_numpy_shapes(f) for f in (np.expand_dims, np.squeeze)},
    **{f: _as_numpy_permutes(f) for f in (np.transpose, np.moveaxis, np.swapaxes)},
    np.reshape: lambda x, shape: x.reshape(shape),
    np.ravel: lambda x: x.reshape(-1),
    np.stack: lambda parts, axis=0: _concatenate([np.expand_dims(p, axis) for p in parts], axis),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
}
