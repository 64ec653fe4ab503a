"""The steps that a plan consists of. They name memory, but know no addresses yet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, DType, Spec
from blobgraph.runtime.device import Device, DeviceArray, Locate
from blobgraph.runtime.tensor import Form
from blobgraph.runtime.trace import Node


@dataclass(eq=False, slots=True)
class Storage:
    """A stretch of memory that is still to be placed."""

    device: Device
    nbytes: int
    blob: str | None = None
    form: Form | None = None
    """With `blob`, the value that is first computed here."""
    may_reuse: "Storage | None" = None
    """What the step that writes it is able to overwrite, if nothing else needs that."""
    constant: Array | None = None


@dataclass(frozen=True, slots=True)
class Buffer:
    """A typed pointer into a storage. Adding to it moves it by that many elements."""

    storage: Storage
    dtype: DType
    offset: int = 0

    def __add__(self, elements: int) -> "Buffer":
        return Buffer(self.storage, self.dtype, self.offset + elements * self.dtype.itemsize)

    def view(self, locate: Locate, spec: Spec) -> DeviceArray:
        return locate(self.storage).shifted(self.offset).view(spec)


Argument: TypeAlias = Buffer | int | float | None


def flatten(arguments: tuple[Any, ...]) -> list[Argument]:
    flat: list[Argument] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            flat += flatten(argument)
        else:
            flat.append(argument)
    return flat


class Launch(NamedTuple):
    """A call of a tuned kernel. What `kernel` and `grid` are is up to the device."""

    device: Device
    kernel: Any
    grid: Any
    arguments: tuple[Argument, ...]
    node: Node[Operator] | None = None


class Move(NamedTuple):
    """A copy of bytes, within a device or between two. It vanishes if both ends coincide."""

    arguments: tuple[Buffer, Buffer]
    nbytes: int
    node: Node[Operator] | None = None


class PlainCall(NamedTuple):
    """A call of an operator's plain implementation, on its inputs and then its outputs."""

    arguments: tuple[Buffer, ...]
    node: Node[Operator]


class HostCall(NamedTuple):
    """A call of a Python function on the first `size` elements of a buffer, on any device."""

    arguments: tuple[Buffer]
    size: int
    function: Callable[[Device, DeviceArray], None]
    node: Node[Operator]


Step: TypeAlias = Launch | Move | PlainCall | HostCall


def storages_of(step: Step) -> list[Storage]:
    return [argument.storage for argument in step.arguments if type(argument) is Buffer]
