"""Recording NumPy code as Caffe2's operators.

Every result is float32. That includes indices, and truth values, which are 0 and 1.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from blobgraph import core
from blobgraph.ops import Array

Shape = tuple[int, ...]

_ARITHMETIC = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.bitwise_and: "Mul",
    np.negative: "Negative",
    np.exp: "Exp",
    np.sqrt: "Sqrt",
    np.floor: "Floor",
}
_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.rint: lambda x: np.floor(x + 0.5),  # Caffe2 cannot round halves to even
    np.floor_divide: lambda a, b: np.floor(a / b),
    np.remainder: lambda a, b: a - a // b * b,
}
_EXTREMA = {np.maximum: "Max", np.minimum: "Min", np.bitwise_or: "Max"}
_COMPARISONS = {np.less: "LT", np.less_equal: "LE", np.equal: "EQ"}


class Recorder:
    """Adds operators to `net`, and gathers the `constants` that they read."""

    def __init__(self, net: core.Net) -> None:
        self.net, self.constants = net, dict[str, Array]()
        self._numbers = itertools.count()

    @contextmanager
    def branch(self, name: str) -> Iterator[core.Net]:
        """Record into a net of its own for a while."""
        outer, self.net = self.net, core.Net(name)
        yield self.net
        del self.net.Proto().external_input[:]  # it sees all blobs of the net around it
        self.net = outer

    def new_name(self, stem: str) -> str:
        return f"{stem.lower()}@{next(self._numbers)}"

    def blob(self, value: Any) -> "Blob":
        """The value itself, or a constant that holds it."""
        if isinstance(value, Blob):
            return value
        self.constants[name := self.new_name("constant")] = np.array(value, np.float32)
        return Blob(self, name, np.shape(value))

    def op(self, op_type: str, inputs: Sequence[Any], shape: Shape, /, **arguments: Any) -> "Blob":
        """The first output of a new operator."""
        outputs = [self.new_name(op_type) for _ in range(1 + (op_type in ("Concat", "Reshape")))]
        getattr(self.net, op_type)([self.blob(x).name for x in inputs], outputs, **arguments)
        return Blob(self, outputs[0], shape)


class Blob(NDArrayOperatorsMixin):
    """Stands in for an array, in the few NumPy functions that tracking needs."""

    def __init__(self, recorder: Recorder, name: str, shape: Shape) -> None:
        self.recorder, self.name, self.shape = recorder, name, tuple(shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        op, shape = self.recorder.op, np.broadcast_shapes(*map(_shape_of, inputs))
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*inputs)
        if ufunc in _COMPARISONS:
            return op(_COMPARISONS[ufunc], inputs, shape).cast()
        if ufunc in _EXTREMA:  # which do not broadcast
            whole = [x if _shape_of(x) == shape else x + np.zeros(shape) for x in inputs]
            return op(_EXTREMA[ufunc], whole, shape)
        return op(_ARITHMETIC[ufunc], inputs, shape)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return _FUNCTIONS[function](self.recorder, *args, **kwargs)

    def __getitem__(self, key: int | slice) -> Any:
        """Along the first axis."""
        if isinstance(key, int):
            return self[key : key + 1].reshape(*self.shape[1:])
        (start, end, _), (_, *rest) = key.indices(self.shape[0]), self.shape
        starts, ends = [start, *[0] * len(rest)], [end, *rest]
        return self.recorder.op("Slice", [self], (end - start, *rest), starts=starts, ends=ends)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self.shape[0]))

    def reshape(self, *sizes: int) -> Any:
        shape = np.empty(self.shape, bool).reshape(sizes).shape
        if not shape:  # to Reshape, no sizes would mean that none were given
            return self.recorder.op("Squeeze", [self], shape, dims=list(range(len(self.shape))))
        return self.recorder.op("Reshape", [self], shape, shape=shape)

    def transpose(self, *axes: int) -> Any:
        shape = tuple(self.shape[axis] for axis in axes)
        return self.recorder.op("Transpose", [self], shape, axes=axes)

    def cast(self, to: int = core.DataType.FLOAT) -> Any:
        return self.recorder.op("Cast", [self], self.shape, to=to)


def _shape_of(value: Any) -> Shape:
    return value.shape if isinstance(value, Blob) else np.shape(value)


def _take(recorder: Recorder, x: Any, indices: Any, axis: int) -> Blob:
    shape, places = _shape_of(x), recorder.blob(indices).cast(core.DataType.INT32)
    axis %= len(shape)
    return recorder.op(
        "Gather", [x, places], shape[:axis] + places.shape + shape[axis + 1 :], axis=axis
    )


def _concatenate(recorder: Recorder, parts: Sequence[Any]) -> Blob:
    shapes = list(map(_shape_of, parts))
    return recorder.op("Concat", parts, (sum(s[0] for s in shapes), *shapes[0][1:]), axis=0)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.take: _take,
    np.concatenate: _concatenate,
    np.argmax: lambda recorder, x: recorder.op("ArgMax", [x], (), axis=0, keepdims=False).cast(),
    np.clip: lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
    np.where: lambda _, condition, a, b: condition * a + (1 - condition) * b,
}
