"""Operators that make tensors: constant, given or random."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from blobgraph.autograd import SEED_SUFFIX, no_gradient
from blobgraph.compiler.expressions.functions import broadcast_to
from blobgraph.errors import require
from blobgraph.graph.known import knowing
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Numbers
from blobgraph.graph.spec import (
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    Array,
    DType,
    Result,
    Shape,
    Shaped,
    Spec,
)
from blobgraph.ops.common import expect_size
from blobgraph.proto.caffe2_pb2 import TensorProto
from blobgraph.proto.dtypes import is_float, is_half, to_dtype, widened
from blobgraph.proto.wire import read_numbers


class Fill(Operator, abstract=True):
    """The shape is the argument `shape`; or an input's shape, or with `input_as_shape` its
    contents, followed by `extra_shape`.
    """

    shape: tuple[int, ...] = ()
    extra_shape: tuple[int, ...] = ()
    input_as_shape: bool = False

    gradient = no_gradient

    def element_type(self) -> DType:
        return FLOAT32

    def values_for(self, shape: Shape) -> Any:
        """An array of this shape, or one value for all of it."""
        raise NotImplementedError

    def infer(self, *inputs: Any, **_: Any) -> Spec | None:
        like: Spec | None = inputs[0] if inputs else None
        require(like or not self.input_as_shape, "With input_as_shape, it needs an input.")
        require(like or not self.extra_shape, "extra_shape needs an input; use `shape`.")
        require(not (like and self.shape), "Give either an input or `shape`, not both.")
        for extra in inputs[1:]:
            expect_size("Each input after the first", extra, 1)
        if like and self.input_as_shape:
            require(like.ndim == 1 and like.dtype.kind == "i", "The shape must list integers.")
            if like.known is None:
                return None
        return Spec(self.shape_for(like), self.element_type())

    def shape_for(self, like: Shaped | None) -> Shape:
        if like is None:
            return self.shape
        if not self.input_as_shape:
            return like.shape + self.extra_shape
        listed = like.known if isinstance(like, Spec) else like.tolist()
        shape = (*(listed or ()), *self.extra_shape)
        Spec(shape, self.element_type()).check_limits()
        return shape

    def filled(self, like: Array | None, values: Any) -> Array:
        return np.broadcast_to(np.asarray(values, self.element_type()), self.shape_for(like))

    def run(self, like: Array | None = None) -> Result:
        return self.filled(like, self.values_for(self.shape_for(like)))


class ConstantFill(Fill):
    """A tensor full of `value`, or of the second input's one value.

    Without `dtype`, a float gives float32 and an int gives int64. But in a backward pass, a float
    takes the type of a first input that holds floats.
    """

    value: Any = None
    dtype: int | str | None = None

    def element_type(self) -> DType:
        if self.dtype is not None:
            return to_dtype(self.dtype)
        return {int: INT64, bytes: np.dtype(object)}.get(type(self.value), FLOAT32)

    def type_beside(self, like: DType) -> DType:
        # Only the name tells a seed, since its definition must stay as Caffe2 writes it.
        is_backward = self.definition.is_gradient_op or self.output_names[0].endswith(SEED_SUFFIX)
        follows = is_backward and self.dtype is None and type(self.value) is float
        return like if follows and is_float(like) else self.element_type()

    def infer(self, *inputs: Any, **_: Any) -> Spec | None:
        y = super().infer(*inputs)
        return y._replace(dtype=self.type_beside(inputs[0].dtype)) if y and inputs else y

    def constant(self) -> Array:
        dtype = self.element_type()
        kinds = bytes if dtype.hasobject else (int, float)
        value = (b"" if dtype.hasobject else 0) if self.value is None else self.value
        require(isinstance(value, kinds), f"`value` must be one {Spec((), dtype)}, not {value!r}.")
        return np.array(value, object) if dtype.hasobject else np.array(value).astype(dtype)

    def run(self, like: Array | None = None, value: Array | None = None) -> Result:
        given = self.constant() if value is None else value.reshape(())
        return broadcast_to(given.astype(self.element_type()), self.shape_for(like))


class Float16ConstantFill(ConstantFill):
    """ConstantFill in float16, unless `dtype` says otherwise."""

    dtype: int | str = TensorProto.FLOAT16


class ZerosLike(Operator):
    """Zeros in the shape and dtype of x."""

    gradient = no_gradient

    def infer(self, x: Spec) -> Spec:
        return x

    def run(self, x: Numbers) -> Result:
        return np.zeros_like(x)


class GivenTensorFill(Fill):
    """A tensor of the listed `values`, which are float32 unless `dtype` says otherwise."""

    default_type: ClassVar[int] = TensorProto.FLOAT
    values: Any = ()
    dtype: int | str | None = None

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        complaints, own = super().unheeded(arguments, inputs), to_dtype(cls.default_type)
        asked = arguments.get("dtype", cls.default_type)
        if own != FLOAT32 and to_dtype(cls.schema().parameters["dtype"].convert(asked)) != own:
            complaints["dtype"] = (
                f'It always gives {own}. For another "dtype", use GivenTensorFill.'
            )
        return complaints

    def element_type(self) -> DType:
        is_typed = self.default_type != TensorProto.FLOAT  # then Caffe2 ignores `dtype`
        return to_dtype(self.default_type if is_typed or self.dtype is None else self.dtype)

    def values_for(self, shape: Shape) -> Array:
        listed = [self.values] if np.isscalar(self.values) else self.values
        require(
            len(listed) == math.prod(shape),
            f"The shape {list(shape)} needs {math.prod(shape)} values, not {len(listed)}.",
        )
        argument = next((arg for arg in self.definition.arg if arg.name == "values"), None)
        if argument and argument.floats and is_float(self.element_type()):
            floats = read_numbers(argument, "floats")
            return floats.astype(self.element_type(), copy=False).reshape(shape)
        return np.fromiter(listed, self.element_type(), len(listed)).reshape(shape)


class GivenTensorInt16Fill(GivenTensorFill):
    """An int16 tensor of the listed `values`."""

    default_type = TensorProto.INT16


class GivenTensorIntFill(GivenTensorFill):
    """An int32 tensor of the listed `values`."""

    default_type = TensorProto.INT32


class GivenTensorInt64Fill(GivenTensorFill):
    """An int64 tensor of the listed `values`."""

    default_type = TensorProto.INT64


class GivenTensorDoubleFill(GivenTensorFill):
    """A float64 tensor of the listed `values`."""

    default_type = TensorProto.DOUBLE


class GivenTensorBoolFill(GivenTensorFill):
    """A boolean tensor of the listed `values`."""

    default_type = TensorProto.BOOL


class GivenTensorStringFill(GivenTensorFill):
    """A tensor of the listed strings."""

    default_type = TensorProto.STRING


class GivenTensorByteStringToUInt8Fill(Fill):
    """A uint8 tensor of the bytes of `values`, which lists one string."""

    values: tuple[bytes, ...]

    def element_type(self) -> DType:
        return np.dtype(np.uint8)

    def values_for(self, shape: Shape) -> Array:
        require(len(self.values) == 1, f"`values` must list one string, not {len(self.values)}.")
        size, given = math.prod(shape), len(self.values[0])
        require(given == size, f"The shape {list(shape)} needs {size} bytes, not {given}.")
        return np.frombuffer(self.values[0], np.uint8).reshape(shape)


class RawTensorFill(Fill):
    """A tensor of the data type `dtype`, whose little-endian bytes are `data`."""

    data: bytes
    dtype: int | str = TensorProto.FLOAT

    def element_type(self) -> DType:
        require(not to_dtype(self.dtype).hasobject, "For strings, use GivenTensorStringFill.")
        return to_dtype(self.dtype)

    def values_for(self, shape: Shape) -> Array:
        spec = Spec(shape, self.element_type())
        require(len(self.data) == spec.nbytes, f"{spec} needs {spec.nbytes} bytes of `data`.")
        return np.frombuffer(self.data, spec.dtype.newbyteorder("<")).reshape(shape)


class Constant(GivenTensorFill):
    """GivenTensorFill for a few numbers that never change, such as axes, sizes or a factor.

    The net is compiled for these very numbers, so shapes may depend on them.
    """

    def infer(self, *inputs: Any, **_: Any) -> Spec:
        require(not inputs, "It takes no input; use `shape`.")
        spec = Spec(self.shape, self.element_type())
        require(not spec.dtype.hasobject, "For strings, use GivenTensorStringFill.")
        return knowing(spec, tuple(self.values_for(self.shape).ravel().tolist()))


class RandomFill(Fill, abstract=True):
    is_pure = False


class RandomFloatFill(RandomFill, abstract=True):
    dtype: int | str = TensorProto.FLOAT

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        complaints, asked = super().unheeded(arguments, inputs), arguments.get("dtype", cls.dtype)
        if widened(to_dtype(cls.schema().parameters["dtype"].convert(asked))) != FLOAT32:
            complaints["dtype"] = f"It cannot heed dtype={asked!r}. Cast its result."
        return complaints

    def element_type(self) -> DType:
        """Caffe2 ignores `dtype`, so a stored net may name any."""
        return dtype if is_half(dtype := to_dtype(self.dtype)) else FLOAT32


class GaussianFill(RandomFloatFill):
    """Normally distributed floats."""

    mean: float = 0.0
    std: float = 1.0

    def values_for(self, shape: Shape) -> Array:
        require(self.std >= 0, f"std={self.std} must not be negative.")
        return self.rng.standard_normal(shape, np.float32) * self.std + self.mean


class XavierFill(RandomFloatFill):
    """Uniform floats within ±sqrt(3 / fan-in), where the first dimension counts the outputs."""

    def values_for(self, shape: Shape) -> Array:
        limit = math.sqrt(3 / max(math.prod(shape[1:]), 1))
        return (self.rng.random(shape, np.float32) * 2 - 1) * limit


class MSRAFill(RandomFloatFill):
    """Normal floats of variance 2 / fan-out, where the second dimension counts the inputs."""

    def values_for(self, shape: Shape) -> Array:
        fan_out = math.prod(shape[:1] + shape[2:])
        return self.rng.standard_normal(shape, np.float32) * math.sqrt(2 / max(fan_out, 1))


class _BoundedFill(RandomFill):
    min: float = 0
    max: float = 1

    def draw(self, low: Any, high: Any, shape: Shape) -> Array:
        raise NotImplementedError

    def run(
        self, like: Array | None = None, low: Numbers | None = None, high: Numbers | None = None
    ) -> Result:
        least = self.min if low is None else low.item()
        most = self.max if high is None else high.item()
        require(least <= most, f"The minimum {least} lies above the maximum {most}.")
        return self.filled(like, self.draw(least, most, self.shape_for(like)))


class UniformFill(_BoundedFill, RandomFloatFill):
    """Uniform floats from `min` to `max`, or between the second and third inputs."""

    def draw(self, low: float, high: float, shape: Shape) -> Array:
        require(math.isfinite(high - low), f"The range from {low} to {high} must be finite.")
        return self.rng.uniform(low, high, shape)


class Float16UniformFill(UniformFill):
    """UniformFill in float16."""

    def element_type(self) -> DType:
        return FLOAT16


class UniformIntFill(_BoundedFill):
    """Uniform int32 from `min` to `max`, or between the second and third inputs, both included."""

    min: int = 0
    max: int = 1

    def element_type(self) -> DType:
        return INT32

    def draw(self, low: int, high: int, shape: Shape) -> Array:
        require(-(2**31) <= low <= high < 2**31, f"{low} and {high} must fit into int32.")
        return self.rng.integers(low, high, shape, np.int32, endpoint=True)


class DiagonalFill(ConstantFill):
    """Zeros, with `value` wherever all of an element's indices are equal."""

    def run(self, like: Array | None = None, value: Array | None = None) -> Result:
        filled = super().run(like, value)
        require(filled.ndim > 1, f"The shape {list(filled.shape)} has no diagonal.")
        require(not filled.dtype.hasobject, "`value` must be a number.")
        first, *others = np.ogrid[tuple(map(slice, filled.shape))]
        for other in others:
            filled = np.where(first == other, filled, filled.dtype.type(0))
        return filled
