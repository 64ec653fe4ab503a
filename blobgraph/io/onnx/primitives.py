"""The primitives of expressions, in ONNX's operators."""

import math
from collections.abc import Callable

from blobgraph.graph.spec import BOOL, INT32
from blobgraph.io.onnx.terms import Term

_NATIVE = {
    **{name: name.title() for name in ("exp", "log", "sqrt", "erf", "floor", "ceil")},
    **{name: name.title() for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "arcsin": "Asin",
    "arccos": "Acos",
    "arctan": "Atan",
    "rint": "Round",
    "power": "Pow",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
}


def _log1p(x: Term) -> Term:
    """The quotient makes up for what 1 + x loses in rounding."""
    rounded = x + 1
    exact = rounded.op("Log") * (x / (rounded - 1))
    return x.where(rounded.op("Equal", 1).op("Or", x.op("Equal", math.inf)), exact)


def _expm1(x: Term) -> Term:
    """Near zero, the quotient makes up for what exp(x) loses in rounding."""
    rounded = x.op("Exp")
    small = x.where(rounded.op("Equal", 1), (rounded - 1) * (x / rounded.op("Log")))
    return small.where(x.op("Abs").op("Less", 1), rounded - 1)


_COMPOSED: dict[str, Callable[..., Term]] = {
    "cast": lambda x: x,
    "cbrt": lambda x: x.op("Sign") * x.op("Abs").op("Pow", 1 / 3),
    "expm1": _expm1,
    "fmod": lambda x, divisor: x.op("Mod", divisor, fmod=1),
    "log1p": _log1p,
    "not_equal": lambda a, b: a.op("Equal", b).op("Not"),
    "trunc": lambda x: x.op("Ceil").where(x.op("Less", 0), x.op("Floor")),
}


def as_number(x: Term) -> Term:
    """ONNX neither orders flags nor computes with them."""
    return x.cast(INT32) if x.dtype == BOOL else x


def apply_primitive(name: str, first: Term, *others: Term) -> Term:
    """The caller casts the result to the primitive's dtype."""
    if name == "where":
        return as_number(others[0]).where(first, as_number(others[1]))
    if name.startswith("bitwise") and first.dtype == BOOL:
        return first.op(_NATIVE[name].removeprefix("Bitwise"), *others)
    first, *rest = map(as_number, (first, *others))
    return _COMPOSED[name](first, *rest) if name in _COMPOSED else first.op(_NATIVE[name], *rest)
