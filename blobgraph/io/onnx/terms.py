"""Formulas of ONNX operators. A term holds the node that makes it, and so all that it needs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.known import knowing
from blobgraph.graph.spec import BOOL, INT64, Array, DType, Quantization, Shape, Shaped, Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.proto.dtypes import kind_of

END = np.iinfo(np.int64).max
"""As the end of a slice, all that is left."""

MOST_FOLLOWED = 64  # values; lists of sizes are shorter

_PREDICATES = {"Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual"}
_COUNTS = {"ArgMax", "ArgMin", "NonZero", "Shape", "Size"}


@dataclass(eq=False)
class Node:
    kind: str
    inputs: "list[Term | None]"
    attributes: dict[str, Any]
    output_count: int = 1


@dataclass(eq=False)
class Source:
    """One tensor of the model: a node's output, a constant, or else an input."""

    node: Node | None = None
    index: int = 0
    array: Array | None = None
    name: str = ""
    """The blob that it stands for, if any."""
    lacking_from: OperatorDef | None = None
    """For an optional output that has no formula, its operator. That matters once it is read."""


class Term:
    """Arithmetic on terms builds nodes. Python's numbers take the dtype of the term beside them."""

    def __init__(self, source: Source, dtype: DType) -> None:
        self.source, self.dtype = source, dtype

    @property
    def array(self) -> Array | None:
        """Its value, if it is a constant."""
        return self.source.array

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Term":
        """A node with this term as its first input. A sequence stands for a list of integers."""
        dtype = BOOL if kind in _PREDICATES else INT64 if kind in _COUNTS else self.dtype
        return self.ops(kind, [dtype], *others, **attributes)[0]

    def ops(
        self, kind: str, dtypes: Sequence[DType], *others: Any, **attributes: Any
    ) -> "list[Term]":
        """The same for several outputs."""
        inputs = [self, *(None if other is None else self.beside(other) for other in others)]
        node = Node(kind, inputs, attributes, len(dtypes))
        return [Term(Source(node, index), dtype) for index, dtype in enumerate(dtypes)]

    def beside(self, other: Any) -> "Term":
        if isinstance(other, Term):
            return other
        if isinstance(other, Sequence):
            return integers(other)
        return constant(other if isinstance(other, np.ndarray) else np.array(other, self.dtype))

    def __add__(self, other: Any) -> "Term":
        return self if other == 0 else self.op("Add", other)

    def __sub__(self, other: Any) -> "Term":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Term":
        return self if other == 1 else self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Term":
        return self if other == 1 else self.op("Div", other)

    def __rsub__(self, other: float) -> "Term":
        return self.beside(other) - self

    def __rtruediv__(self, other: float) -> "Term":
        return self.beside(other) / self

    def __neg__(self) -> "Term":
        return self.op("Neg")

    __radd__, __rmul__, __floordiv__ = __add__, __mul__, __truediv__

    def where(self, condition: "Term", otherwise: Any) -> "Term":
        return condition.ops("Where", [self.dtype], self, self.beside(otherwise))[0]

    def cast(self, dtype: DType) -> "Term":
        if dtype == self.dtype:
            return self
        if self.array is not None:
            return constant(self.array.astype(dtype))
        return self.ops("Cast", [dtype], to=dtype)[0]

    def transposed(self, *axes: int) -> "Term":
        if list(axes) == sorted(axes):
            return self
        if self.array is not None:
            return constant(self.array.transpose(axes), self.source.name)
        return self.op("Transpose", perm=axes)

    def reshaped(self, *sizes: "Size") -> "Term":
        """Here 0 means zero, and -1 what is left."""
        fixed = [size for size in sizes if isinstance(size, int)]
        if len(fixed) == len(sizes) and self.array is not None:
            return constant(self.array.reshape(fixed), self.source.name)
        if len(fixed) == len(sizes) - 1 and all(size > 0 for size in fixed):
            sizes = tuple(size if isinstance(size, int) else -1 for size in sizes)
        if all(isinstance(size, int) and size for size in sizes):
            return self.op("Reshape", sizes)
        return self.op("Reshape", sizes, allowzero=1)

    def flattened(self, axis: int) -> "Term":
        """Runtimes use an integer kernel only for a layer that directly follows the conversion."""
        node = self.source.node
        if not node or node.kind != "DequantizeLinear" or "axis" in node.attributes:
            return self.op("Flatten", axis=axis)
        integers, *numbers = filter(None, node.inputs)
        return integers.flattened(axis).ops(node.kind, [self.dtype], *numbers)[0]

    def sliced(self, axis: int, start: "Size", end: "Size" = END, step: int = 1) -> "Term":
        return self.op("Slice", [start], [end], [axis], [step])

    def at(self, axis: int, index: int) -> "Term":
        """One slice, without that axis."""
        return self.op("Gather", np.array(index, INT64), axis=axis)

    def widened(self, *axes: int) -> "Term":
        """With new axes of the size one at these positions."""
        return self.op("Unsqueeze", axes)

    def reduced(self, how: str, axes: Iterable[int], keepdims: bool = False) -> "Term":
        """`how` is what follows "Reduce" in the operator's name, such as "Sum"."""
        return self.op(f"Reduce{how}", list(axes), keepdims=keepdims, noop_with_empty_axes=1)


Size: TypeAlias = int | Term
"""A fixed size, or an int64 list of one that is known only in a run."""


def constant(array: Array, name: str = "") -> Term:
    return Term(Source(array=array, name=name), array.dtype)


def integers(sizes: Sequence[Size]) -> Term:
    if not any(isinstance(size, Term) for size in sizes):
        return constant(np.array(sizes, INT64))
    return joined([size if isinstance(size, Term) else integers([size]) for size in sizes], 0)


def joined(terms: Sequence[Term], axis: int) -> Term:
    return terms[0].op("Concat", *terms[1:], axis=axis) if len(terms) > 1 else terms[0]


def count_to(size: Size) -> Term:
    """0, 1, ..., size - 1."""
    return constant(np.array(0, INT64)).op("Range", integers([size]).reshaped(), 1)


def at_least_one(size: Size, dtype: DType) -> Term | int:
    """A size as the divisor of a mean."""
    return max(size, 1) if isinstance(size, int) else size.op("Max", 1).reshaped().cast(dtype)


def spec_of(x: Shaped, kinds: str = "i") -> Spec:
    """With the contents, if they could be a list of sizes, or numbers of other `kinds`."""
    if isinstance(x, np.ndarray) and kind_of(x.dtype) in kinds and x.size <= MOST_FOLLOWED:
        return knowing(Spec.of(x), tuple(x.ravel().tolist()))
    return Spec.of(x)


class Operand(Term):
    """A blob's value, with its shape, or its contents where known, in each trial."""

    def __init__(
        self, source: Source, trials: Sequence[Shaped], quantization: Quantization | None = None
    ) -> None:
        super().__init__(source, trials[0].dtype)
        self.trials, self.quantization = trials, quantization
        self.shape: Shape = trials[0].shape
        self.spec, self.ndim = Spec(self.shape, self.dtype), len(self.shape)

    def is_fixed(self, axis: int) -> bool:
        return len({trial.shape[axis] for trial in self.trials}) == 1

    def fixed(self, *axes: int) -> Shape:
        """The sizes of axes, by default all, that a rule cannot leave free."""
        axes = axes or tuple(range(self.ndim))
        require(all(map(self.is_fixed, axes)), "it needs fixed sizes where they vary")
        return tuple(self.shape[axis] for axis in axes)

    def fixed_spec(self) -> Spec:
        """With the contents only if it is a constant."""
        return self.spec if self.array is None else spec_of(self.array)

    @property
    def sizes(self) -> list[Size]:
        return [
            size if self.is_fixed(axis) else self.op("Shape", start=axis, end=axis + 1)
            for axis, size in enumerate(self.shape)
        ]

    def known(self, role: str) -> Array:
        """The contents of an input that a rule needs as a constant."""
        arrays = [trial for trial in self.trials if isinstance(trial, np.ndarray)]
        is_same = all(np.array_equal(array, arrays[0]) for array in arrays)
        require(is_same and len(arrays) == len(self.trials), f"{role} must be constant")
        return arrays[0]

    def as_matrix(self, axis: int) -> Term:
        """With the dimensions from `axis` onwards as its columns."""
        if self.ndim == 2 and axis in (1, -1):
            return self
        if self.array is None:
            return self.flattened(axis)
        return self.reshaped(math.prod(self.shape[:axis]), math.prod(self.shape[axis:]))

    def as_vector(self) -> Term:
        return self if self.ndim == 1 else self.reshaped(product(self.sizes))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


class Subgraph(NamedTuple):
    """The body of a branch or a loop, as a node's attribute."""

    inputs: Sequence[Term]
    outputs: Sequence[Term]
    borrowed: Sequence[Term]
    """What it may read of the graph around it."""
