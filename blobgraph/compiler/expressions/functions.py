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
    FUNCTIONS,
    Symbol,
    as_shape,
    as_symbol,
    common_dtype,
    converted,
    primitive,
)
from blobgraph.graph.spec import BOOL, FLOAT64, INT64, DType, Shape
from blobgraph.proto.dtypes import is_float
from blobgraph.sizes import broadcast_shapes, example, is_variable, sizing

F = TypeVar("F", bound=Callable[..., Any])


def erf(x: Any) -> Any:
    """The error function, which NumPy lacks."""
    if isinstance(x, Symbol):
        return primitive("erf", x.dtype, [x.expression])
    return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)


def arange(count: int, dtype: DType = INT64) -> Any:
    """NumPy's function, but it leaves the count variable."""
    if not is_variable(count) or count <= 0:
        return np.arange(count, dtype=dtype)
    return Symbol(Expression("table", (count,), dtype, detail=_counting(count, dtype)))


def ready_for(sizes: Any, array: Any) -> Any:
    """The array, as a symbol if NumPy would otherwise pin these sizes when it meets them."""
    return as_symbol(array) if is_variable(sizes) and array.size else array


@sizing
def _counting(count: int, dtype: DType) -> Any:
    return np.arange(count, dtype=dtype)


def _stands_for(*functions: Any) -> Callable[[F], F]:
    def register(replacement: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, replacement))
        return replacement

    return register


def _axes(x: Symbol, axis: Any) -> Shape:
    listed = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = tuple(range(x.ndim)[at] for at in listed)
    if len(set(axes)) < len(axes):
        raise Untraceable("it names an axis twice")
    return axes


# ---- Functions of each element ----


def _truth(x: Any) -> Any:
    return as_symbol(x).astype(bool)


def _constant(x: Symbol) -> Any:
    """Its value if that is one known number, and else None."""
    return x.expression.detail if x.expression.kind == "constant" else None


@_stands_for(np.where)
def _where(condition: Any, chosen: Any, otherwise: Any) -> Symbol:
    dtype = common_dtype(chosen, otherwise)
    flags = converted(condition, BOOL)
    options = (_as_compared(converted(option, dtype), flags) for option in (chosen, otherwise))
    return primitive("where", dtype, (flags, *options))


def _as_compared(option: Expression, flags: Expression) -> Expression:
    """A bound that is compared and chosen is one constant, so that the two make one instruction."""
    if option.kind != "constant" or flags.kind != "less":
        return option
    bounds = (each.operands[0] if each.kind == "view" else each for each in flags.operands)
    alike = (b for b in bounds if b.kind == "constant" and b.dtype == option.dtype)
    fixed = (b for b in alike if not is_variable((b.detail, option.detail)))
    return next((b for b in fixed if repr(b.detail) == repr(option.detail)), option)  # 0.0 != -0.0


@_stands_for(np.clip)
def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = Symbol(as_symbol(x).expression)
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@_stands_for(np.power)
def _power(base: Any, exponent: Symbol) -> Any:
    """Small whole powers are products."""
    known = _constant(exponent)
    if known in (1, 2, 3, 4):
        return math.prod([base] * int(known - 1), start=base)
    if known in (0.5, -1) and is_float(base.dtype):
        return np.sqrt(base) if known > 0 else 1 / base
    return None


def _whole_division(x: Any, divisor: Symbol) -> tuple[Any, Any]:
    """The quotient, rounded down, and the remainder of integers.

    No primitive divides them. A division in float64 leaves so little that a second one is exact.
    """
    known = _constant(divisor)
    if is_float(x.dtype) or x.dtype == np.uint64 or not 0 < abs(known or 0) < 1 << 52:
        raise Untraceable("it divides with a remainder, and not integers by a constant")
    rough = (x / known).astype(INT64) if x.dtype == INT64 else np.int64(0)
    rest = x.astype(INT64) - rough * known
    more = np.floor(rest / known).astype(INT64)
    return (rough + more).astype(x.dtype), (rest - more * known).astype(x.dtype)


@_stands_for(np.remainder)
def _remainder(x: Any, divisor: Any) -> Any:
    if not is_float(x.dtype):
        return _whole_division(x, divisor)[1]
    rest = np.fmod(x, divisor)
    rest = np.where((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest)
    return np.where(divisor < 0, -abs(rest), abs(rest))  # a zero has the divisor's sign too


@_stands_for(np.fmod)
def _fmod(x: Any, divisor: Any) -> Any:
    if is_float(x.dtype):
        return None
    rest = _remainder(x, divisor)
    return np.where((rest != 0) & ((x < 0) != (divisor < 0)), rest - divisor, rest)


@_stands_for(np.sign)
def _sign(x: Any) -> Any:
    return np.where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


@_stands_for(np.full_like)
def _full_like(x: Symbol, fill_value: Any, dtype: Any = None) -> Symbol:
    value = Symbol(converted(fill_value, np.dtype(x.dtype if dtype is None else dtype)))
    return Symbol(_broadcast_to(value, x.shape).expression)


FUNCTIONS |= {
    np.positive: lambda x: x,
    np.copy: lambda x: Symbol(x.expression),
    np.floor_divide: lambda x, divisor: _whole_division(x, divisor)[0],
    np.reciprocal: lambda x: 1 / x if is_float(x.dtype) else None,
    np.degrees: lambda x: x * (180 / math.pi),
    np.radians: lambda x: x * (math.pi / 180),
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
    np.zeros_like: lambda x, dtype=None: _full_like(x, 0, dtype),
    np.ones_like: lambda x, dtype=None: _full_like(x, 1, dtype),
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
    terms = x.astype(dtype).astype(FLOAT64 if is_float(dtype) else dtype)
    return _reduce("max" if dtype == BOOL else "sum", terms, axis, keepdims).astype(dtype)


@_stands_for(np.mean)
def _mean(x: Symbol, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    dtype = np.zeros(1, x.dtype).mean(dtype=dtype).dtype
    total = _sum(x.astype(dtype), axis, FLOAT64 if is_float(dtype) else dtype, keepdims=keepdims)
    return (total / (x.size // total.size)).astype(dtype)


@_stands_for(np.var)
def _var(x: Symbol, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _mean((x - _mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)


def _vdot(a: Any, b: Any) -> Symbol:
    a, b = as_symbol(a).flatten(), as_symbol(b).flatten()
    if a.size != b.size:
        raise Untraceable("it multiplies vectors of different lengths")
    return _sum(a * b, dtype=common_dtype(a, b))


def _extreme(
    kind: str, x: Symbol, axis: Any = None, *, keepdims: bool = False, initial: Any = None
) -> Any:
    result = _reduce(kind, x, axis, keepdims)
    combine = getattr(np, REDUCTIONS[kind])
    return result if initial is None else combine(result, Symbol(converted(initial, x.dtype)))


_stands_for(np.max, np.amax)(partial(_extreme, "max"))
_stands_for(np.min, np.amin)(partial(_extreme, "min"))

FUNCTIONS |= {
    np.any: lambda x, *axis, **options: _extreme("max", _truth(x), *axis, **options),
    np.all: lambda x, *axis, **options: _extreme("min", _truth(x), *axis, **options),
    np.std: lambda *arguments, **options: np.sqrt(_var(*arguments, **options)),
    np.vdot: _vdot,
}

# ---- Rearranging ----


def _as_numpy_shapes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only adds or drops axes of size one."""

    def reshape(x: Symbol, *arguments: Any, **options: Any) -> Any:
        sizes = (size for size in x.shape if size != 1)
        model = np.broadcast_to(False, [1 if size == 1 else 2 for size in x.shape])
        result = function(model, *arguments, **options)
        return x.reshape([1 if size == 1 else next(sizes) for size in result.shape])

    return reshape


def _as_numpy_permutes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only permutes axes. It gets an empty array with each axis's number."""
    return lambda x, *arguments, **options: x.transpose(
        function(np.empty(range(x.ndim), bool), *arguments, **options).shape
    )


@_stands_for(np.broadcast_to)
def _broadcast_to(x: Symbol, shape: Any) -> Any:
    wanted = as_shape(shape)
    if broadcast_shapes(x.shape, wanted) != wanted or any(size < 0 for size in wanted):
        raise Untraceable("it broadcasts an array to a shape that does not fit")
    return x.view_as(x.expression.broadcast(wanted))


def broadcast_to(value: Any, shape: Shape) -> Any:
    """NumPy's function, for an operator that fills a shape. This leaves its sizes variable."""
    if is_variable(shape) and all(shape):
        return _broadcast_to(as_symbol(value), shape)
    return np.broadcast_to(value, shape)


@_stands_for(np.flip)
def _flip(x: Symbol, axis: Any = None) -> Any:
    axes = _axes(x, axis)
    return x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]


@_stands_for(np.split)
def _split(x: Symbol, sections: Any, axis: int = 0) -> list[Any]:
    size, leading = x.shape[axis], (slice(None),) * (axis % x.ndim)
    if not np.iterable(sections):
        if sections <= 0 or size % sections:
            raise Untraceable("it splits an array into unequal parts")
        sections = [size // sections * part for part in range(1, sections)]
    ends = itertools.pairwise([None, *sections, None])
    return [x[(*leading, slice(*pair))] for pair in ends]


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
def _pad(x: Symbol, widths: Any, mode: str = "constant", *, constant_values: float = 0) -> Symbol:
    if mode != "constant" or np.ndim(constant_values):
        raise Untraceable("it pads with something other than one constant")
    if np.shape(example(widths)) != (x.ndim, 2):
        widths = np.broadcast_to(widths, (x.ndim, 2))
    filler = np.array(constant_values).astype(x.dtype)
    for axis, pair in reversed(list(enumerate(map(as_shape, widths)))):
        before, after = (
            [broadcast_to(filler, (*x.shape[:axis], width, *x.shape[axis + 1 :]))] if width else []
            for width in pair
        )
        x = _concatenate([*before, x, *after], axis)
    return x


@_stands_for(np.repeat)
def _repeat(x: Symbol, repeats: Any, axis: int) -> Any:
    if np.ndim(example(repeats)):
        raise Untraceable("it repeats elements unevenly")
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis:][1:]
    spread = _broadcast_to(x.reshape(*before, size, 1, *after), (*before, size, repeats, *after))
    return spread.reshape(*before, size * repeats, *after)


@_stands_for(np.tile)
def _tile(x: Symbol, reps: Any) -> Any:
    counts = as_shape(reps)
    pairs = list(itertools.zip_longest(counts[::-1], x.shape[::-1], fillvalue=1))[::-1]
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    spread = _broadcast_to(spaced, [n for pair in pairs for n in pair])
    return spread.reshape([count * size for count, size in pairs])


@_stands_for(np.roll)
def _roll(x: Symbol, shift: int, axis: int) -> Symbol:
    return _concatenate(_split(x, [-shift % x.shape[axis]], axis)[::-1], axis)


def _triangle(compare: Callable[..., Any], x: Symbol, k: int = 0) -> Symbol:
    rows, columns = arange(x.shape[-2:][0]), arange(x.shape[-1])  # a vector stands for a square
    return _where(compare(columns, rows[:, None] + k), x, np.zeros((), x.dtype))


FUNCTIONS |= {
    np.expand_dims: _as_numpy_shapes(np.expand_dims),
    np.squeeze: _as_numpy_shapes(np.squeeze),
    np.transpose: _as_numpy_permutes(np.transpose),
    np.moveaxis: _as_numpy_permutes(np.moveaxis),
    np.swapaxes: _as_numpy_permutes(np.swapaxes),
    np.triu: partial(_triangle, np.greater_equal),
    np.tril: partial(_triangle, np.less_equal),
    np.atleast_1d: lambda x: x.reshape(x.shape or 1),
    np.reshape: lambda x, shape: x.reshape(shape),
    np.ravel: lambda x: x.reshape(-1),
    np.stack: lambda parts, axis=0: _concatenate([np.expand_dims(p, axis) for p in parts], axis),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x: x.size,
}
