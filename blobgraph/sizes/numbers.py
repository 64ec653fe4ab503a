"""Stand-ins for numbers, which record what is done with them."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from blobgraph.sizes.recording import RECORDING, Recording, Term

T = TypeVar("T")

_NUMBERS = (int, float, bool)


class Size:
    """A number that follows from the variable dimensions.

    An integer is kept as `scale * base + offset`. So a padded convolution gives back the very size
    that it was given, and most comparisons between layers are settled without a guard.
    """

    __slots__ = ("base", "offset", "recording", "scale", "value")

    def __init__(self, recording: Recording, base: Term, scale: int = 1, offset: int = 0) -> None:
        self.recording, self.base, self.scale, self.offset = recording, base, scale, offset
        is_base = scale == 1 and not offset
        self.value = base.example if is_base else scale * base.example + offset

    @property
    def term(self) -> Term:
        recording, term = self.recording, self.base
        if self.scale != 1:
            term = recording.term(operator.mul, term, recording.constant(self.scale))
        if self.offset:
            term = recording.term(operator.add, term, recording.constant(self.offset))
        return term

    def slot(self) -> int:
        """Have the program compute it, and say where."""
        return self.recording.slot_of(self.term)

    def pin(self) -> Any:
        """The value itself. The program will then be valid for no other."""
        bool(derive(operator.eq, Size(self.recording, self.base), self.base.example))
        return self.value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        return type(self.value)

    def __bool__(self) -> bool:
        return bool(self != 0) if type(self.value) is int else self.recording.guard(self.term)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        """Not the bare number, so that it cannot get into code or a key unnoticed."""
        return f"<size {self.value}>"

    def __format__(self, _: str) -> str:
        return repr(self)

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy gets the Python number, which takes on the dtype of the arrays that it meets."""
        if any(map(_takes_sizes, operands)):
            return NotImplemented
        return getattr(ufunc, method)(*pinned(operands), **pinned(options))

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if any(map(_takes_sizes, kinds)):
            return NotImplemented
        return function(*pinned(arguments), **pinned(options))

    def __add__(self, other: Any) -> Any:
        if type(self.value) is int:
            if type(other) is int:
                return self._line(self.scale, self.offset + other)
            if type(other) is Size and other.base is self.base:
                return self._line(self.scale + other.scale, self.offset + other.offset)
        return _operate(operator.add, self, other)

    def __sub__(self, other: Any) -> Any:
        if _is_whole(self) and _is_whole(other):
            return self + -other
        return _operate(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        if _is_whole(self) and _is_whole(other):
            return -self + other
        return _operate(operator.sub, other, self)

    def __neg__(self) -> Any:
        return self * -1

    def __mul__(self, other: Any) -> Any:
        if type(self.value) is int:
            if type(other) is int:
                return self._line(self.scale * other, self.offset * other)
            if type(other) is Size and _is_whole(other) and not (self.offset or other.offset):
                bases = sorted((self.base, other.base), key=operator.attrgetter("serial"))
                product = self.recording.term(operator.mul, *bases)
                return Size(self.recording, product, self.scale * other.scale)
        return _operate(operator.mul, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, other: Any) -> Any:
        if self._is_scaled_by(other):
            return self._line(self.scale // other, self.offset // other)
        return _operate(operator.floordiv, self, other)

    def __mod__(self, other: Any) -> Any:
        if self._is_scaled_by(other):
            return self.offset % other
        return _operate(operator.mod, self, other)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __eq__(self, other: Any) -> Any:
        if RECORDING.get() is not self.recording:  # it is a stale key of some cache
            return self is other
        if type(other) is Size and other.recording is not self.recording:
            return False
        if type(self.value) is int:
            if type(other) is Size and (other.base, other.scale) == (self.base, self.scale):
                return self.offset == other.offset
            if type(other) is int:
                wanted, rest = divmod(other - self.offset, self.scale)
                return not rest and derive(operator.eq, self._line(1, 0), wanted)
        return _operate(operator.eq, self, other)

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else _negation(is_equal)

    def __lt__(self, other: Any) -> Any:
        if type(self.value) is int:
            if type(other) is Size and other.base is self.base:
                return self - other < 0
            if type(other) is int and self.scale > 0:
                return derive(operator.lt, self._line(1, 0), -((self.offset - other) // self.scale))
        return _operate(operator.lt, self, other)

    def __le__(self, other: Any) -> Any:
        if _is_whole(self) and _is_whole(other):
            return self < other + 1
        return _operate(operator.le, self, other)

    def __gt__(self, other: Any) -> Any:
        if _is_whole(self) and _is_whole(other):
            return _negation(self <= other)
        return _operate(operator.gt, self, other)

    def __ge__(self, other: Any) -> Any:
        if _is_whole(self) and _is_whole(other):
            return _negation(self < other)
        return _operate(operator.ge, self, other)

    def __round__(self, *digits: int) -> Any:
        return derive(round, self, *digits)

    def bit_length(self) -> Any:
        return derive(int.bit_length, self)

    def _line(self, scale: int, offset: int) -> Any:
        return Size(self.recording, self.base, scale, offset) if scale else offset

    def _is_scaled_by(self, divisor: Any) -> bool:
        is_whole = type(self.value) is int and type(divisor) is int
        return bool(is_whole and divisor and self.scale % divisor == 0)


def _is_whole(number: Any) -> bool:
    return type(number.value if type(number) is Size else number) is int


def _takes_sizes(operand: Any) -> bool:
    return getattr(operand, "takes_sizes", False) is True


def _negation(condition: Any) -> Any:
    return derive(operator.not_, condition)


def _operate(function: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    other = second if type(first) is Size else first
    if type(other) is Size or type(other) in _NUMBERS:
        return derive(function, first, second)
    if isinstance(other, np.generic | np.ndarray):
        return function(pinned(first), pinned(second))
    return NotImplemented


def _define_operators() -> None:
    def binary(function: Any, is_reflected: bool) -> Any:
        return lambda x, y: _operate(function, y, x) if is_reflected else _operate(function, x, y)

    for name in "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor":
        for prefix in "", "r":
            if (method := f"__{prefix}{name}__") not in vars(Size):
                setattr(Size, method, binary(getattr(operator, f"__{name}__"), bool(prefix)))
    for function in abs, operator.pos, operator.invert, math.floor, math.ceil, math.trunc:
        setattr(Size, f"__{function.__name__}__", lambda x, f=function: derive(f, x))


_define_operators()


def derive(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a pure function, and record the call if a size is among the operands."""
    recording = next((each.recording for each in operands if type(each) is Size), None)
    if recording is None:
        return function(*operands)
    terms = [each.term if type(each) is Size else recording.constant(each) for each in operands]
    return Size(recording, recording.term(function, *terms))


def replaced(structure: T, replace: Callable[[Size], Any]) -> T:
    """The same with each size replaced, within tuples, lists, dicts and what has `with_sizes`."""
    given: Any = structure
    kind = type(given)
    if kind is Size:
        result = replace(given)
    elif kind is dict:
        values = list(given.values())
        result = given if (new := replaced(values, replace)) is values else dict(zip(given, new))
    elif kind is list or issubclass(kind, tuple):
        items = [item if type(item) is int else replaced(item, replace) for item in given]
        is_same = all(map(operator.is_, items, given))
        result = given if is_same else getattr(kind, "_make", kind)(items)
    elif hasattr(kind, "with_sizes"):
        result = given.with_sizes(replace)
    else:
        result = given
    return result  # type: ignore[no-any-return]


def pinned(structure: T) -> T:
    """With plain numbers, for which alone the compilation will then be valid."""
    return replaced(structure, Size.pin)


def example(structure: T) -> T:
    """With the present numbers, and no guard. No result may depend on what this gives."""
    return replaced(structure, operator.attrgetter("value"))


def is_variable(structure: object) -> bool:
    return RECORDING.get() is not None and example(structure) is not structure
