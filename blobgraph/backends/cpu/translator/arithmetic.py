"""Python's operators and built-in functions, on numbers, pointers and vectors.

An int is an int64 that wraps, and dividing one by zero gives zero, as in NumPy. Floats follow IEEE
754, except that a product and a sum may become one fused multiply-add.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.translator.source import Unsupported
from blobgraph.backends.cpu.translator.values import (
    BIT,
    BYTE,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    NUMBERS,
    Kind,
    Range,
    Value,
    broadcast,
    call_llvm,
    common_kind,
    convert,
    describe,
    from_python,
    is_constant,
    kind_of,
    leaves,
)

_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_ON_BITS = {"and_": "and_", "or_": "or_", "xor": "xor"}
_ON_INTS = {"add": "add", "sub": "sub", "mul": "mul", "lshift": "shl", "rshift": "ashr", **_ON_BITS}
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}


def binary(b: Any, name: str, left: Value, right: Value) -> Value:
    """`name` is that of the function in Python's `operator`."""
    if is_constant(left) and is_constant(right):
        with suppress(ArithmeticError, TypeError, ValueError):
            return from_python(getattr(operator, name)(left, right))
    if name == "add" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    kinds = kind_of(left), kind_of(right)
    if name in ("add", "sub") and isinstance(kinds[0], ir.PointerType):
        return element(b, left, right if name == "add" else negative(b, right))
    if name == "pow":
        return _power(b, left, right)
    if any(isinstance(kind, ir.VectorType) for kind in kinds):
        left, right = _as_vectors(b, left, right)
        kind = left.type.element
    else:
        kind = common_kind(kinds)
        if kind in (BIT, INT64) and (kind == INT64 or name not in _ON_BITS):
            kind = DOUBLE if name == "truediv" else INT64
        left, right = convert(b, left, kind), convert(b, right, kind)
    if kind == INT64:
        if name in _COMPARISONS:
            return b.icmp_signed(_COMPARISONS[name], left, right)
        if name in ("floordiv", "mod"):
            return _divmod(b, left, right)[name == "mod"]
        return getattr(b, _ON_INTS[name])(left, right)
    if kind == BIT and name in _ON_BITS:
        return getattr(b, name)(left, right)
    if kind in (FLOAT, DOUBLE) and name in _COMPARISONS:
        compare = b.fcmp_unordered if name == "ne" else b.fcmp_ordered
        return compare(_COMPARISONS[name], left, right)
    if kind in (FLOAT, DOUBLE) and name in _ON_FLOATS:
        return getattr(b, _ON_FLOATS[name])(left, right, flags=["contract"])
    raise Unsupported(f"There is no {name.strip('_')} of {' and '.join(map(describe, kinds))}.")


def _as_vectors(b: Any, *operands: Value) -> list[Any]:
    """A number stands for a vector of float32, and that is widened beside one of float64."""
    kinds = [kind for kind in map(kind_of, operands) if isinstance(kind, ir.VectorType)]
    lanes = kinds[0].count
    vectors = [
        value if kind_of(value) in kinds else broadcast(b, convert(b, value, FLOAT), lanes)
        for value in operands
    ]
    if {vector.type.element for vector in vectors} == {FLOAT, DOUBLE}:
        return [b.fpext(vector, ir.VectorType(DOUBLE, lanes)) for vector in vectors]
    common_kind([vector.type for vector in vectors])
    return vectors


def _divmod(b: Any, dividend: Value, divisor: Value) -> tuple[Any, Any]:
    dividend, divisor = convert(b, dividend, INT64), convert(b, divisor, INT64)
    if isinstance(divisor, ir.Constant) and (known := divisor.constant) > 0:
        if known.bit_count() == 1:
            shift = INT64(known.bit_length() - 1)
            return b.ashr(dividend, shift), b.and_(dividend, INT64(known - 1))
    else:  # the processor may trap on 0 and -1, for which the product is the right quotient
        may_trap = b.icmp_unsigned("<", b.add(divisor, INT64(1)), INT64(2))
        dividend = b.select(may_trap, b.mul(dividend, divisor), dividend)
        divisor = b.select(may_trap, INT64(1), divisor)
    quotient, rest = b.sdiv(dividend, divisor), b.srem(dividend, divisor)
    signs_differ = b.icmp_signed("<", b.xor(rest, divisor), INT64(0))
    is_above = b.and_(signs_differ, b.icmp_signed("!=", rest, INT64(0)))
    floor = b.sub(quotient, b.zext(is_above, INT64))
    return floor, b.select(is_above, b.add(rest, divisor), rest)


def _power(b: Any, base: Value, exponent: Value) -> Value:
    if type(exponent) is int and 0 < exponent <= 16:
        return reduce(partial(binary, b, "mul"), [base] * exponent)
    if common_kind([kind_of(base), kind_of(exponent)]) in (BIT, INT64):
        raise Unsupported("The power of an int needs a constant exponent from 1 to 16.")
    return _real_function("pow", b, base, exponent)


def negative(b: Any, value: Value) -> Value:
    kind = kind_of(value)
    if getattr(kind, "element", kind) in (FLOAT, DOUBLE):
        return -value if is_constant(value) else b.fneg(value)
    return binary(b, "sub", 0, value)


def inverted(b: Any, value: Value) -> Value:
    is_mask = getattr(kind_of(value), "element", None) == BIT
    return b.not_(value) if is_mask else binary(b, "xor", value, -1)


def truth(b: Any, value: Value) -> Value:
    kind = kind_of(value)
    if kind not in NUMBERS:
        raise Unsupported(f"{describe(kind)} is neither true nor false.")
    return value if kind == BIT else binary(b, "ne", value, 0)


# ---- Memory ----


def element(b: Any, pointer: Value, index: Value) -> Any:
    if not isinstance(kind_of(pointer), ir.PointerType):
        raise Unsupported(f"Expected a pointer, but got {describe(kind_of(pointer))}.")
    return b.gep(pointer, [convert(b, index, INT64)])


def read(b: Any, place: Any) -> Value:
    value = b.load(place)
    if value.type in (BYTE, INT32):
        return (b.zext if value.type == BYTE else b.sext)(value, INT64)
    return value


def write(b: Any, place: Any, value: Value) -> None:
    stored = place.type.pointee
    is_int = isinstance(stored, ir.IntType)
    b.store(b.trunc(_int(b, value), stored) if is_int else convert(b, value, stored), place)


# ---- Functions ----


def _int(b: Any, value: Value) -> Any:
    if kind_of(value) in (FLOAT, DOUBLE):
        return b.fptosi(*leaves(value), INT64)
    return convert(b, value, INT64)


def _real_function(name: str, b: Any, *arguments: Value) -> Any:
    """In float32 if all the arguments are, and otherwise in float64."""
    kind = FLOAT if all(kind_of(argument) == FLOAT for argument in arguments) else DOUBLE
    operands = [convert(b, argument, kind) for argument in arguments]
    return call_llvm(b, f"llvm.{name}.{kind.intrinsic_name}", kind, *operands)


def _extreme(comparison: str, b: Any, first: Value, second: Value, *others: Value) -> Value:
    """As in Python, a later value wins only if it compares so, which a NaN never does."""
    values = first, second, *others
    kind = common_kind([kind_of(value) for value in values])
    best, *rest = (convert(b, value, kind) for value in values)
    for value in rest:
        best = b.select(truth(b, binary(b, comparison, value, best)), value, best)
    return best


def _abs(b: Any, value: Value) -> Value:
    if kind_of(value) in (FLOAT, DOUBLE):
        return _real_function("fabs", b, value)
    return _extreme("gt", b, value, negative(b, value))


def _range(b: Any, first: Value, stop: Value = None, step: Value = 1) -> Range:
    bounds = (0, first, step) if stop is None else (first, stop, step)
    return Range(*(n if type(n) is int else convert(b, n, INT64) for n in bounds))


def _len(b: Any, members: Value) -> int:
    if not isinstance(members, tuple) or isinstance(members, Range):
        raise Unsupported(f"Only a tuple has a length, and this is {describe(kind_of(members))}.")
    return len(members)


def _cast(kind: Kind) -> Callable[..., Value]:
    return lambda b, value: convert(b, value, kind)


def _unary(name: str) -> Callable[..., Value]:
    return lambda b, x: _real_function(name, b, x)


def _rounding(name: str) -> Callable[..., Value]:
    return lambda b, x: _int(b, _real_function(name, b, x))


_REAL = "sqrt", "exp", "log", "log2", "sin", "cos", "fabs"

FUNCTIONS: dict[Any, Callable[..., Value]] = {
    abs: _abs,
    bool: truth,
    divmod: _divmod,
    len: _len,
    max: partial(_extreme, "gt"),
    min: partial(_extreme, "lt"),
    range: _range,
    round: _rounding("rint"),
    math.ceil: _rounding("ceil"),
    math.floor: _rounding("floor"),
    math.pow: lambda b, x, y: _real_function("pow", b, x, y),
    np.float32: _cast(FLOAT),
    **dict.fromkeys([float, np.float64], _cast(DOUBLE)),
    **dict.fromkeys([int, np.int64], _int),
    **dict.fromkeys([math.isnan, np.isnan], lambda b, x: binary(b, "ne", x, x)),
    **dict.fromkeys([math.isinf, np.isinf], lambda b, x: binary(b, "eq", _abs(b, x), math.inf)),
    **dict.fromkeys(
        [math.isfinite, np.isfinite], lambda b, x: binary(b, "lt", _abs(b, x), math.inf)
    ),
    **{getattr(library, name): _unary(name) for library in (math, np) for name in _REAL},
    **{getattr(np, name): _unary(name) for name in ("floor", "ceil", "rint")},
}
"""What a kernel may call besides our own functions. Each takes the builder and the arguments."""
