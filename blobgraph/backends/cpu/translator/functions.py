"""The functions of Python, `math` and NumPy that a kernel may call."""

import math
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from blobgraph.backends.cpu.translator.arithmetic import (
    as_int,
    binary,
    choose,
    negative,
    real_function,
    truth,
)
from blobgraph.backends.cpu.translator.source import Unsupported
from blobgraph.backends.cpu.translator.values import (
    BIT,
    DOUBLE,
    FLOAT,
    INT64,
    Kind,
    Range,
    Value,
    convert,
    kind_of,
    members_of,
)

Emit: TypeAlias = Callable[..., Value]


def _extreme(comparison: str, b: Any, *values: Value) -> Value:
    """As in Python, a later value wins only if it compares so, which a NaN never does."""
    if not (values := members_of(*values) if len(values) == 1 else values):
        raise Unsupported("There is no minimum or maximum of nothing.")
    return reduce(lambda best, x: choose(b, binary(b, comparison, x, best), x, best), values)


def _extreme_or_nan(comparison: str) -> Emit:
    return lambda b, x, y: choose(b, binary(b, "ne", y, y), y, _extreme(comparison, b, x, y))


def _abs(b: Any, value: Value) -> Value:
    if kind_of(value) in (FLOAT, DOUBLE):
        return real_function("fabs", b, value)
    return _extreme("gt", b, value, negative(b, value))


def _range(b: Any, first: Value, stop: Value = None, step: Value = 1) -> Range:
    bounds = (0, first, step) if stop is None else (first, stop, step)
    return Range(*(n if type(n) is int else convert(b, n, INT64) for n in bounds))


def _to_float(kind: Kind) -> Emit:
    return lambda b, value: convert(b, value, kind)


def _to_int(dtype: type[np.integer[Any]]) -> Emit:
    """It wraps as NumPy's casts do. The result is an int64 like any other int."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def emit(b: Any, value: Value) -> Value:
        above_low = binary(b, "sub", as_int(b, value), low)
        return binary(b, "add", binary(b, "and_", above_low, high - low), low)

    return emit


def _rounding(name: str) -> Emit:
    def emit(b: Any, x: Value) -> Value:
        return as_int(b, x if kind_of(x) in (BIT, INT64) else real_function(name, b, x))

    return emit


def _of_one(name: str) -> Emit:
    return lambda b, x: real_function(name, b, x)


def _of_two(name: str) -> Emit:
    return lambda b, x, y: real_function(name, b, x, y)


def _in_libraries(emitter: Callable[[str], Emit], names: str) -> dict[Any, Emit]:
    """The functions that `math` and NumPy have for these of C's. NumPy says arcsin for asin."""
    return {
        getattr(library, alias): emitter(name)
        for name in names.split()
        for library, alias in ((math, name), (np, re.sub("^a", "arc", name)))
        if hasattr(library, alias)
    }


FUNCTIONS: dict[Any, Emit] = {
    **_in_libraries(_of_one, "sqrt cbrt exp exp2 expm1 log log2 log10 log1p erf erfc lgamma"),
    **_in_libraries(_of_one, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    **_in_libraries(_of_one, "fabs floor ceil rint trunc"),
    **_in_libraries(_of_two, "atan2 copysign fmod fmin fmax hypot nextafter"),
    bool: truth,
    divmod: lambda b, x, y: (binary(b, "floordiv", x, y), binary(b, "mod", x, y)),
    len: lambda b, members: len(members_of(members)),
    max: partial(_extreme, "gt"),
    min: partial(_extreme, "lt"),
    range: _range,
    round: _rounding("rint"),
    math.ceil: _rounding("ceil"),
    math.floor: _rounding("floor"),
    math.trunc: as_int,
    math.degrees: lambda b, x: binary(b, "mul", x, 180 / math.pi),
    math.radians: lambda b, x: binary(b, "mul", x, math.pi / 180),
    math.gamma: _of_one("tgamma"),
    math.pow: _of_two("pow"),
    np.float32: _to_float(FLOAT),
    np.maximum: _extreme_or_nan("gt"),
    np.minimum: _extreme_or_nan("lt"),
    **{dtype: _to_int(dtype) for dtype in (np.int8, np.uint8, np.int32, np.uint32)},
    **dict.fromkeys([abs, np.abs], _abs),
    **dict.fromkeys([pow, np.power], lambda b, x, y: binary(b, "pow", x, y)),
    **dict.fromkeys([float, np.float64], _to_float(DOUBLE)),
    **dict.fromkeys([int, np.int64], as_int),
    **dict.fromkeys([math.isnan, np.isnan], lambda b, x: binary(b, "ne", x, x)),
    **dict.fromkeys([math.isinf, np.isinf], lambda b, x: binary(b, "eq", _abs(b, x), math.inf)),
    **dict.fromkeys(
        [math.isfinite, np.isfinite], lambda b, x: binary(b, "lt", _abs(b, x), math.inf)
    ),
}
"""Each takes the builder and the arguments."""
