"""Stand-ins for NumPy arrays, which record what is done with them."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from blobgraph.backends.loops import FLOAT_PRIMITIVES, PRIMITIVES
from blobgraph.compiler.expressions.expression import Expression, Untraceable, Window
from blobgraph.graph.spec import BOOL, Array, DType, Shape

FLOAT64 = np.dtype(np.float64)

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""What stands for each NumPy function that is no primitive. `functions.py` fills it."""

CHECKS: ContextVar[list[Expression]] = ContextVar("checks")
"""The conditions that the `run` being traced has passed to `require`."""

_LARGEST_TABLE = 1 << 22  # elements, which a compiled segment keeps
_LOGICAL = {"add": "bitwise_or", "multiply": "bitwise_and"}


class Symbol(NDArrayOperatorsMixin):
    """An array whose contents are not known yet."""

    def __init__(self, expression: Expression, *, is_weak: bool = False) -> None:
        if not expression.size:
            raise Untraceable("it makes an empty array")
        self.expression = expression
        self.is_weak = is_weak
        """True if it stands for a Python number, which takes on the dtype of what it meets."""
        self.is_shared = expression.kind == "input"
        """True if writing to it in place would change another array too."""

    @property
    def shape(self) -> Shape:
        return self.expression.shape

    @property
    def dtype(self) -> DType:
        return self.expression.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.expression.size

    def __len__(self) -> int:
        return self.shape[0]

    def view_as(self, expression: Expression) -> "Symbol":
        view = Symbol(expression)
        self.is_shared = view.is_shared = True
        return view

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "Symbol":
        (out,), dtype = options.pop("out", (None,)), options.pop("dtype", None)
        if method != "__call__" or options:
            raise Untraceable(f"it calls np.{ufunc.__name__} with options or through a method")
        if dtype is not None:
            operands = tuple(as_symbol(operand).astype(dtype) for operand in operands)
        result = FUNCTIONS[ufunc](*operands) if ufunc in FUNCTIONS else _apply(ufunc, operands)
        if out is None:
            return result
        if (
            not isinstance(out, Symbol)
            or out.is_shared
            or out.shape != result.shape
            or not out.ndim
        ):
            raise Untraceable("it changes an array in place")
        out.expression = result.astype(out.dtype).expression
        return out

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            raise Untraceable(f"it calls np.{function.__name__}")
        return FUNCTIONS[function](*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """A method does what NumPy's function of that name does."""
        if name.startswith("_"):
            raise AttributeError(name)
        if (function := FUNCTIONS.get(getattr(np, name, None))) is None:
            raise Untraceable(f"it uses an array's .{name}")
        return lambda *arguments, **options: function(self, *arguments, **options)

    def _needs_contents(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("Python code in it needs the contents of a tensor")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _needs_contents

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise Untraceable("it assigns to a part of an array")

    def require_later(self) -> None:
        """`require` calls this in place of testing the condition."""
        CHECKS.get().append(Expression("check", self.shape, BOOL, (self.astype(bool).expression,)))

    def astype(self, dtype: Any, copy: bool = True) -> "Symbol":
        if not copy and self.dtype == dtype:
            return self
        return Symbol(self.expression.cast(np.dtype(dtype)))

    def item(self) -> "Symbol":
        widest = {"f": FLOAT64, "b": BOOL}.get(self.dtype.kind, np.dtype(np.int64))
        return Symbol(self.reshape(()).expression.cast(widest), is_weak=True)

    def reshape(self, *shape: Any) -> "Symbol":
        resolved = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return self.view_as(self.expression.reshaped(resolved))

    def transpose(self, *axes: Any) -> "Symbol":
        shape = np.broadcast_to(False, self.shape).transpose(*axes).shape
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        order = range(self.ndim)[::-1] if order is None else [axis % self.ndim for axis in order]
        windows = [Window(order.index(axis)) for axis in range(self.ndim)]
        return self.view_as(self.expression.viewed(shape, windows))

    @property
    def T(self) -> "Symbol":
        return self.transpose()

    def __getitem__(self, index: Any) -> "Symbol":
        parts = list(index) if isinstance(index, tuple) else [index]
        if not all(p is None or p is ... or type(p) in (int, slice) for p in parts):
            raise Untraceable("it indexes with an array")
        shape = np.broadcast_to(False, self.shape)[index].shape
        parts = [part for part in parts if part is not None]
        if ... in parts:
            at = parts.index(...)
            parts[at : at + 1] = [slice(None)] * (self.ndim + 1 - len(parts))
        result = self.expression
        for axis, part in enumerate(parts):
            span = range(self.shape[axis])[part]
            span = range(span, span + 1) if isinstance(span, int) else span
            result = result.sliced(axis, span.start, len(span), span.step)
        return self.view_as(result.reshaped(shape))


def as_symbol(operand: Any) -> Symbol:
    if isinstance(operand, Symbol):
        return operand
    array = np.asarray(operand)
    if array.dtype.kind not in "biuf" or not array.size:
        raise Untraceable(f"it computes with a {type(operand).__name__} that holds no numbers")
    least = _without_repeats(array)
    if least.size > _LARGEST_TABLE:
        raise Untraceable("it makes a large array from no input")
    if least.size == 1:
        known = Expression("constant", (), array.dtype, detail=least.item())
    else:
        known = Expression("table", least.shape, array.dtype, detail=np.ascontiguousarray(least))
    symbol = Symbol(known.broadcast(array.shape), is_weak=type(operand) in (int, float))
    symbol.is_shared = True
    return symbol


def _without_repeats(array: Array) -> Array:
    """The array, cut down to one slice of each axis along which nothing changes."""
    bits = array.view(f"u{array.itemsize}")
    for axis in range(array.ndim):
        first = bits[(slice(None),) * axis + (slice(1),)]
        bits = first if bits.strides[axis] == 0 or (bits == first).all() else bits
    return bits.view(array.dtype)


def _promoting(operand: Any) -> Any:
    """What NumPy's rules for dtypes see in an operand."""
    if type(operand) in (int, float):
        return type(operand)
    if not isinstance(operand, Symbol):
        return np.asarray(operand).dtype
    weak = {"f": float, "i": int}.get(operand.dtype.kind) if operand.is_weak else None
    return weak or operand.dtype


def common_dtype(*operands: Any) -> DType:
    kinds = map(_promoting, operands)
    dtype: DType = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    return dtype


def converted(operand: Any, dtype: DType) -> Expression:
    if type(operand) in (int, float):
        return Expression("constant", (), dtype, detail=np.array(operand, dtype).item())
    return as_symbol(operand).expression.cast(dtype)


def primitive(name: str, dtype: DType, operands: Sequence[Expression]) -> Symbol:
    shapes = {operand.shape for operand in operands if operand.shape} or {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    return Symbol(Expression(name, shape, dtype, tuple(o.broadcast(shape) for o in operands)))


def _apply(ufunc: Any, operands: Sequence[Any]) -> Symbol:
    name = ufunc.__name__
    if name not in PRIMITIVES:
        raise Untraceable(f"it calls np.{name}")
    kinds = [_promoting(operand) for operand in operands]
    dtype, *others, result_dtype = ufunc.resolve_dtypes((*kinds, None))
    if any(other != dtype for other in others) or (name in FLOAT_PRIMITIVES and dtype.kind != "f"):
        raise Untraceable(f"it calls np.{name} on these integers")
    name = _LOGICAL.get(name, name) if dtype == BOOL else name
    result = primitive(name, result_dtype, [converted(operand, dtype) for operand in operands])
    result.is_weak = all(isinstance(kind, type) for kind in kinds)
    return result


def power(base: Any, exponent: Any) -> Any:
    """Small whole powers are products."""
    if type(exponent) in (int, float) and base.dtype.kind == "f":
        if exponent in (1, 2, 3, 4):
            return math.prod([base] * int(exponent - 1), start=+base)
        if exponent in (0.5, -1):
            return np.sqrt(base) if exponent > 0 else 1 / base
    return _apply(np.power, (base, exponent))
