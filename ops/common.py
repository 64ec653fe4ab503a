"""Checks and base classes that many families share."""

import math
from typing import Any, Literal, TypeAlias

from blobgraph.errors import Error, holds
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Shape, Shaped, Spec

Order: TypeAlias = Literal["NCHW", "NHWC"]


def expect_shape(role: str, tensor: Shaped | None, shape: Shape) -> None:
    """Refuse an input of another shape. One that was left out passes."""
    if tensor is not None and tensor.shape != shape:
        raise Error(f"{role} must have the shape {list(shape)}, but has {list(tensor.shape)}.")


def expect_size(role: str, tensor: Shaped | None, size: int) -> None:
    if tensor is not None and tensor.size != size:
        amount = "one value" if size == 1 else f"{size} values"
        raise Error(f"{role} must hold {amount}, but has the shape {list(tensor.shape)}.")


def expect_rank(role: str, tensor: Shaped, least: int, most: int | None = None) -> None:
    if tensor.ndim < least or (most is not None and tensor.ndim > most):
        wanted = f"at least {least}" if most is None else f"{least} to {most}"
        raise Error(
            f"{role} must have {least if least == most else wanted} dimensions, but has the "
            f"shape {list(tensor.shape)}."
        )


def checked_axis(axis: int, rank: int, name: str = "axis") -> int:
    """The axis counted from the front, if there is such an axis."""
    if not -rank <= axis < rank:
        raise Error(f"{name}={axis} is out of range for {rank} dimensions.")
    return axis % rank


def as_matrix(tensor: Shaped, axis: int, name: str = "axis") -> tuple[int, int]:
    """The numbers of rows and columns, if the dimensions from `axis` onwards make up a row."""
    at = checked_axis(axis, tensor.ndim, name)
    return math.prod(tensor.shape[:at]), math.prod(tensor.shape[at:])


def check_indices(role: str, indices: Array, end: int, start: int = 0) -> None:
    if not holds(is_valid := (indices >= start) & (indices < end)):
        at = int(is_valid.argmin())
        raise Error(
            f"{role} {indices.flat[at]}, at position {at}, is out of range: it must lie from "
            f"{start} to {end - 1}."
        )


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def listed(integers: Shaped) -> Shape | None:
    """An array's contents; or a spec's, if they are known."""
    return integers.known if isinstance(integers, Spec) else tuple(integers.ravel().tolist())


class Elementwise(Operator, abstract=True):
    """An operator whose inputs and output all have one shape and dtype."""

    keeps_shape = True

    def infer(self, *inputs: Any, **_: Any) -> Spec:
        first: Spec = inputs[0]
        for name, other in zip(self.input_names[1:], inputs[1:]):
            expect_shape(f'"{name}", like "{self.input_names[0]}",', other, first.shape)
        return first

    def sliced_with_result(self, axis: int, *inputs: Spec) -> list[int]:
        works_along_axis = "axis" in self.schema().parameters  # as Softmax does
        return list(range(len(inputs))) if self.is_pure and not works_along_axis else []


class Total(Operator, abstract=True):
    """A sum over all elements, which `average` makes a mean."""

    average: bool = False

    def factor(self, x: Shaped) -> float:
        return 1 / max(x.size, 1) if self.average else 1


def overruled(name: str, winner: str) -> str:
    return f'"{winner}" overrules "{name}". Give only one of them.'
