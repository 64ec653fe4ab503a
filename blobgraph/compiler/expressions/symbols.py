"""Stand-ins for NumPy arrays, which record what is done with them."""

import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from blobgraph.backends.loops import FLOAT_PRIMITIVES, PRIMITIVES
from blobgraph.compiler.expressions.expression import Expression, Untraceable, Window
from blobgraph.graph.spec import BOOL, FLOAT64, INT64, Array, DType, Shape
from blobgraph.proto.dtypes import is_float, kind_of
from blobgraph.sizes import Size, broadcast_shapes, example, is_variable, pinned, sizing

T = TypeVar("T")

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""What stands for each NumPy function that is no primitive. `functions.py` fills it.

For a ufunc, it gets symbols of one dtype, and may return None to leave them to the primitive.
"""

CHECKS: ContextVar[list[Expression]] = ContextVar("checks")
"""The conditions that the `run` being traced has passed to `require`."""

IS_USERS: ContextVar[bool] = ContextVar("is_users", default=False)
"""Whether that `run` is a user's."""

_LARGEST_TABLE = 1 << 22  # elements, which a compiled segment keeps
_LOGICAL = {"add": "bitwise_or", "multiply": "bitwise_and"}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def _for_caller(answer: T) -> T:
    """A user's code gets plain numbers, since no stand-in is right as a key, a text or a type."""
    is_users = IS_USERS.get() and sys._getframe(2).f_globals.get("__package__") != __package__
    return pinned(answer) if is_users else answer


class Symbol(NDArrayOperatorsMixin):
    """An array whose contents are not known yet."""

    takes_sizes = True

    def __init__(self, expression: Expression) -> None:
        if not expression.size:
            raise Untraceable("it makes an empty array")
        self.expression = expression
        self.is_shared = expression.kind == "input"
        """True if writing to it in place would change another array too."""

    @property
    def shape(self) -> Shape:
        return _for_caller(self.expression.shape)

    @property
    def dtype(self) -> DType:
        return self.expression.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return _for_caller(self.expression.size)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def view_as(self, expression: Expression) -> Any:
        """An empty view is a real array, since all of its contents are known."""
        if not expression.size:
            return np.empty(expression.shape, expression.dtype)
        view = Symbol(expression)
        self.is_shared = view.is_shared = True
        return view

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "Symbol":
        (out,), dtype = options.pop("out", (None,)), options.pop("dtype", None)
        if method != "__call__" or options:
            raise Untraceable(f"it calls np.{ufunc.__name__} with options or through a method")
        result = _apply(ufunc, operands, dtype)
        if out is None:
            return result
        if type(out) is not Symbol or out.is_shared or out.shape != result.shape or not out.ndim:
            raise Untraceable("it changes an array in place")
        if not np.can_cast(result.dtype, out.dtype, "same_kind"):
            raise Untraceable(f"it writes {result.dtype} into an array of {out.dtype}")
        out.expression = result.expression.cast(out.dtype)
        return out

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            raise Untraceable(f"it calls np.{function.__name__}")
        return _for_caller(FUNCTIONS[function](*arguments, **options))

    def __getattr__(self, name: str) -> Any:
        """A method does what NumPy's function of that name does."""
        if name.startswith("_"):
            raise AttributeError(name)
        function = FUNCTIONS.get(getattr(np, name, None))
        if function is None or not callable(getattr(np.ndarray, name, None)):
            raise Untraceable(f"it uses an array's .{name}")
        return lambda *arguments, **options: function(self, *arguments, **options)

    def _needs_contents(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("Python code in it needs the contents of a tensor")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _needs_contents

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise Untraceable("it assigns to a part of an array")

    def require_later(self) -> None:
        """`holds` calls this in place of testing the condition."""
        CHECKS.get().append(Expression("check", self.shape, BOOL, (self.astype(bool).expression,)))

    def astype(self, dtype: Any, *, copy: bool = True) -> "Symbol":
        if not copy and self.dtype == dtype:
            return self
        return Symbol(self.expression.cast(np.dtype(dtype)))

    def item(self) -> "Number":
        if self.dtype == np.uint64:
            raise Untraceable("it makes a Python number of a uint64")
        widest = {"f": FLOAT64, "b": BOOL}.get(kind_of(self.dtype), INT64)
        return Number(self.reshape(()).expression.cast(widest))

    def reshape(self, *shape: Any) -> Any:
        sizes = [*as_shape(shape[0] if len(shape) == 1 else shape)]
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = self.size // -math.prod(sizes)
        if math.prod(sizes) != self.size or any(size < 0 for size in sizes):
            raise Untraceable("it gives an array a shape that does not fit")
        return self.view_as(self.expression.reshaped(tuple(sizes)))

    def flatten(self) -> "Symbol":
        return Symbol(self.expression.reshaped((self.size,)))

    def transpose(self, *axes: Any) -> Any:
        order = np.empty(range(self.ndim), bool).transpose(*axes).shape
        shape = tuple(self.shape[axis] for axis in order)
        windows = [Window(order.index(axis)) for axis in range(self.ndim)]
        return self.view_as(self.expression.viewed(shape, windows))

    @property
    def T(self) -> Any:
        return self.transpose()

    def __getitem__(self, index: Any) -> Any:
        parts = list(index) if isinstance(index, tuple) else [index]
        if not all(p is None or p is ... or type(p) in (int, Size, slice) for p in parts):
            raise Untraceable("it indexes with an array")
        parts += [...] * (... not in parts)
        at, unnamed = parts.index(...), self.ndim + 1 + parts.count(None) - len(parts)
        parts[at : at + 1] = [slice(None)] * unnamed
        if unnamed < 0 or ... in parts:
            raise Untraceable("it indexes with too many indices")
        result, axes, shape = self.expression, iter(range(self.ndim)), []
        for part in parts:
            if part is None:
                shape.append(1)
                continue
            axis = next(axes)
            start, count, step = span(part, self.shape[axis])
            result = result.sliced(axis, start, count, step)
            shape += [count] * (type(part) is slice)
        return self.view_as(result.reshaped(tuple(shape)))


def as_shape(given: Any) -> Shape:
    """For what NumPy takes as a shape: an integer or a sequence of them."""
    sizes: Any = given if np.iterable(given) else [given]
    return tuple(size if type(size) is Size else operator.index(size) for size in sizes)  # type: ignore[misc]


def span(index: slice | int, size: int) -> tuple[int, int, int]:
    """The start, the count and the step of an index. Unlike `range`, it leaves sizes variable."""
    if not isinstance(index, slice):
        if not -size <= index < size:
            raise Untraceable("it indexes past the end")
        return index + size if index < 0 else index, 1, 1
    step = 1 if index.step is None else operator.index(index.step)
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def clamped(end: Any, default: int) -> int:
        if end is None:
            return default
        (end,) = as_shape(end)
        return max(end + size, first) if end < 0 else min(end, last)

    start, stop = map(clamped, (index.start, index.stop), (first, last)[:: 1 if step > 0 else -1])
    return start, max(-((start - stop) // step), 0), step


class KnownSizes(Symbol):
    """A few numbers that follow from variable sizes, such as a shape."""

    def __init__(self, sizes: Any, dtype: DType, shape: Shape) -> None:
        table = Expression("table", (len(sizes),), dtype, detail=_listed(sizes, dtype))
        super().__init__(table.reshaped(shape))
        self._sizes, self.is_shared = sizes, True

    def ravel(self) -> "KnownSizes":
        return KnownSizes(self._sizes, self.dtype, (self.size,))

    def tolist(self) -> list[int]:
        return _for_caller(list(self._sizes))


def listed(sizes: Shape, dtype: DType, shape: Shape | None = None) -> Any:
    """`np.array`, but it leaves the sizes variable."""
    shape = (len(sizes),) if shape is None else shape
    if is_variable(sizes):
        return KnownSizes(sizes, dtype, shape)
    return np.array(sizes, dtype).reshape(shape)


_listed = sizing(np.array)


class Number(Symbol):
    """A Python number that is not known yet. It takes on the dtype of an array that it meets."""


def _is_number(operand: Any) -> bool:
    return type(operand) in (bool, int, float, Size, Number)


def _as_in_python(name: str, counts_flags: bool) -> Callable[..., Any]:
    """Between numbers, an operator gives a number. NumPy's functions do not."""

    def method(*operands: Any) -> Any:
        operate = getattr(Symbol, name)
        if not all(map(_is_number, operands)):
            return operate(*operands)
        least = INT64 if counts_flags else BOOL
        dtype = np.result_type(least, *(as_symbol(operand).dtype for operand in operands))
        return Number(operate(*(Symbol(converted(o, dtype)) for o in operands)).expression)

    return method


for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _as_in_python(f"__{_name}__", counts_flags=True))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    for _prefix, _inherited in (("", ""), ("r", "r"), ("i", "")):  # a number is never changed
        _method = _as_in_python(f"__{_inherited}{_name}__", _name not in ("and", "or", "xor"))
        setattr(Number, f"__{_prefix}{_name}__", _method)


def as_symbol(operand: Any) -> Symbol:
    if isinstance(operand, Symbol):
        return operand
    if type(operand) is Size:
        dtype = np.asarray(operand.value).dtype
        return Symbol(Expression("constant", (), dtype, detail=operand))
    array = np.asarray(operand)
    if kind_of(array.dtype) not in "biuf" or not array.size:
        raise Untraceable(f"it computes with a {type(operand).__name__} that holds no numbers")
    least = _without_repeats(array)
    if least.size > _LARGEST_TABLE:
        raise Untraceable("it makes a large array from no input")
    if least.size == 1:
        known = Expression("constant", (), array.dtype, detail=least.item())
    else:
        known = Expression("table", least.shape, array.dtype, detail=least.copy())
    symbol = Symbol(known.broadcast(array.shape))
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
    """What NumPy's rules for dtypes see in an operand: a dtype, or Python's int or float."""
    dtype = operand.dtype if isinstance(operand, Symbol) else np.asarray(example(operand)).dtype
    if not _is_number(operand) or dtype == BOOL:
        return dtype
    return float if is_float(dtype) else int


def common_dtype(*operands: Any) -> DType:
    kinds = map(_promoting, operands)
    dtype: DType = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    return dtype


def converted(operand: Any, dtype: DType) -> Expression:
    """In this dtype. NumPy refuses a Python integer that does not fit, so that must be certain."""
    if _promoting(operand) is int and dtype.kind in "iu" and dtype != INT64:
        limits = np.iinfo(dtype)
        if isinstance(operand, Number) or not int(limits.min) <= operand <= int(limits.max):
            raise Untraceable(f"it mixes {dtype} with a Python integer that may not fit")
    if type(example(operand)) in (int, float):
        return Expression("constant", (), dtype, detail=_rounded(operand, dtype))
    return as_symbol(operand).expression.cast(dtype)


@sizing
def _rounded(number: float, dtype: DType) -> Any:
    with np.errstate(all="ignore"):
        return np.array(number, dtype).item()


def primitive(name: str, dtype: DType, operands: Sequence[Expression]) -> Symbol:
    shapes = {operand.shape for operand in operands if operand.shape} or {()}
    shape = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*shapes)
    return Symbol(Expression(name, shape, dtype, tuple(o.broadcast(shape) for o in operands)))


def _apply(ufunc: Any, operands: Sequence[Any], wanted: Any) -> Symbol:
    """Convert the operands as NumPy would, and give them to the primitive or to its stand-in."""
    name = ufunc.__name__
    if ufunc not in FUNCTIONS and (name not in PRIMITIVES or ufunc is not getattr(np, name)):
        raise Untraceable(f"it calls np.{name}")
    kinds = [_promoting(operand) for operand in operands]
    if all(map(_is_number, operands)):
        kinds = [np.dtype(kind) for kind in kinds]
    elif ufunc in _COMPARISONS and any(isinstance(operand, Number) for operand in operands):
        is_whole = all(not is_float(np.dtype(kind)) for kind in kinds)
        kinds = [INT64 if kind is int and is_whole else kind for kind in kinds]
    signature = (*[None] * len(kinds), None if wanted is None else np.dtype(wanted))
    *dtypes, result_dtype = ufunc.resolve_dtypes((*kinds, None), signature=signature)
    if len(set(dtypes)) > 1:
        raise Untraceable(f"it calls np.{name} on {dtypes[0]} and {dtypes[1]}")
    expressions = [converted(operand, dtypes[0]) for operand in operands]
    result: Symbol | None = None
    if ufunc in FUNCTIONS:
        result = FUNCTIONS[ufunc](*map(Symbol, expressions))
    if result is not None:
        return result
    if name not in PRIMITIVES or (name in FLOAT_PRIMITIVES and not is_float(dtypes[0])):
        raise Untraceable(f"it calls np.{name} on {dtypes[0]}")
    name = _LOGICAL.get(name, name) if dtypes[0] == BOOL else name
    return primitive(name, result_dtype, expressions)
