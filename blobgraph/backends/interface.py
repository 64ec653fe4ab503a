"""What the compiler and the runtime need from a device, and their words for its memory.

While a segment is compiled, a `Storage` stands for bytes that have no address yet, and a `Buffer`
points into one. When the segment is bound, each storage is located in real `Memory`.
"""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from blobgraph.backends.loops import Nest
from blobgraph.errors import Error
from blobgraph.graph.spec import Array, DType, Shape, Spec, dense_strides
from blobgraph.sizes import Size, Sizes

DeviceArray: TypeAlias = Any
"""A NumPy array, or a CuPy one. It is only ever sliced, viewed as another dtype and reshaped."""


class Memory(NamedTuple):
    """Device memory from some byte of an allocation onwards. It keeps the allocation alive."""

    allocation: DeviceArray
    offset: int
    address: int

    def shifted(self, nbytes: int) -> "Memory":
        return Memory(self.allocation, self.offset + nbytes, self.address + nbytes)

    def view(self, spec: Spec) -> DeviceArray:
        if spec.dtype.hasobject:  # Python objects cannot live in raw memory, so they take its place
            return self.allocation
        piece = self.allocation[self.offset : self.offset + spec.nbytes]
        return piece.view(spec.dtype).reshape(spec.shape)


class Layout(enum.Enum):
    """How a tensor lies in memory. Users only ever see the plain order."""

    PLAIN = enum.auto()
    CHANNELS_LAST = enum.auto()
    """Axis 1 is moved to the end, so that NCHW lies as NHWC."""

    def applied_to(self, spec: Spec) -> "Layout":
        """This layout, or the plain one where the two are the same."""
        if self is Layout.PLAIN or spec.ndim < 3 or spec.dtype.hasobject:
            return Layout.PLAIN
        return self if spec.shape[1] > 1 and math.prod(spec.shape[2:]) > 1 else Layout.PLAIN

    def strides(self, spec: Spec) -> Shape:
        is_plain = self.applied_to(spec) is Layout.PLAIN
        return dense_strides(spec.shape, None if is_plain else (0, *range(2, spec.ndim), 1))


class Form(NamedTuple):
    """All that compiled code assumes about a tensor."""

    spec: Spec
    device: "Device"
    layout: Layout = Layout.PLAIN


Locate: TypeAlias = Callable[["Storage"], Memory]
Runner: TypeAlias = Callable[[int], None]
"""Runs linked steps the given number of times."""
Linker: TypeAlias = Callable[[Locate, Sizes], Runner]
"""Compiled steps. Given each storage's memory and the variable sizes, it returns their runner."""


@dataclass(eq=False, slots=True)
class Storage:
    """A number of bytes that a compiled segment needs on a device. It has no address yet."""

    device: "Device"
    nbytes: int
    blob: str | None = None
    form: Form | None = None
    """`blob` and `form` describe the value that is first computed here."""
    may_reuse: tuple["Storage", ...] = ()
    """The storages of which it may overwrite one in place, if no later step needs that one."""
    constant: Array | None = None


@dataclass(frozen=True, slots=True)
class Buffer:
    """A typed pointer into a storage. Adding to it moves it by that many elements."""

    storage: Storage
    dtype: DType
    offset: int = 0

    def __add__(self, elements: int) -> "Buffer":
        return Buffer(self.storage, self.dtype, self.offset + elements * self.dtype.itemsize)

    def reinterpreted(self, dtype: DType) -> "Buffer":
        return Buffer(self.storage, dtype, self.offset)

    def with_sizes(self, replace: Callable[[Size], Any]) -> "Buffer":
        offset: Any = self.offset
        return Buffer(self.storage, self.dtype, replace(offset)) if type(offset) is Size else self

    def view(self, locate: Locate, spec: Spec) -> DeviceArray:
        return locate(self.storage).shifted(self.offset).view(spec)


class View(NamedTuple):
    """A tensor that lies in a buffer with these strides, in elements."""

    buffer: Buffer
    strides: Shape

    @property
    def is_channels_last(self) -> bool:
        return len(self.strides) > 2 and self.strides[1] == 1 < max(self.strides[2:])


Argument: TypeAlias = Buffer | int | float | None


class Launch(NamedTuple):
    """A call of a tuned kernel. What `kernel` and `grid` are is up to the device."""

    device: "Device"
    kernel: Any
    grid: Any
    arguments: tuple[Argument, ...]
    node: Any = None
    """The node of the trace that it belongs to, for errors and profiles."""
    nest: Nest | None = None
    """What it computes, if its kernel was generated for this one nest."""


class Window(NamedTuple):
    """Where a storage of a loop's body lies: here in the first round, and then further on."""

    first: Buffer
    stride: int
    """In bytes for each round."""


class Repetition(NamedTuple):
    """How a loop repeats its body. There is at least one round."""

    rounds: int
    windows: dict[Storage, Window]
    condition: Buffer | None = None
    """A flag that ends the loop early, if it is false after a round."""

    def locator(self, locate: Locate, round_number: int) -> Locate:
        def locate_in_round(storage: Storage) -> Memory:
            if storage not in self.windows:
                return locate(storage)
            first, stride = self.windows[storage]
            return locate(first.storage).shifted(first.offset + round_number * stride)

        return locate_in_round


Loops: TypeAlias = Mapping[range, Repetition]
"""For some spans of a list of launches, in order, how they are repeated. They do not overlap."""


class KernelRefused(Exception):
    """A kernel met a value that it cannot use, such as a label out of range, and ended the run."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch


class Device(ABC):
    kind: str
    """The name under which its kernels are registered."""
    alignment: int
    """The alignment in bytes of its allocations, and of the storages in its arenas."""
    least_alignment: int
    """What its kernels assume of a storage's address."""
    enough_rows: int
    """A reduction with this many results keeps it busy, however long their rows are."""

    @abstractmethod
    def describe(self) -> str:
        """One line for `blobgraph info`."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory:
        """Aligned, uninitialised memory. Raises MemoryError if there is none."""

    @abstractmethod
    def download(self, array: DeviceArray) -> Array:
        """The array's contents on the host. This need not be a copy."""

    @abstractmethod
    def upload(self, target: DeviceArray, source: Array) -> None:
        """Overwrite `target` with an array of its shape and dtype, whatever its strides."""

    def inputs_to_keep(self, launch: Launch) -> Sequence[Storage]:
        """The storages that later steps must not overwrite, so that a refusal can be explained."""
        return ()

    @abstractmethod
    def kernel_name(self, kernel: Any) -> str:
        """What to call a launch's kernel in an explanation."""

    def synchronize(self) -> None:  # noqa: B027
        """Wait for queued work. Only timing needs this, since a download does it too."""

    @abstractmethod
    def copy(self, source: Buffer, target: Buffer, nbytes: int) -> Launch:
        """A launch that copies bytes."""

    @abstractmethod
    def transpose(
        self, source: Buffer, target: Buffer, batch: int, rows: int, columns: int
    ) -> Launch:
        """A launch that turns float32 [batch, rows, columns] into [batch, columns, rows]."""

    @abstractmethod
    def can_generate(self, size: int) -> bool:
        """Whether it generates kernels for tensors of this many elements."""

    @abstractmethod
    def generate(self, nest: Nest) -> Launch:
        """A launch of the kernel for a loop nest."""

    def with_epilogue(self, launch: Launch, nest: Nest, slot: int) -> Launch:
        """For a kernel that offers it: the launch, with the nest applied to each block.

        `slot` is the number of the nest's access that reads the kernel's result.
        """
        raise NotImplementedError

    @abstractmethod
    def compile(self, launches: Sequence[Launch], loops: Loops | None = None) -> Linker:
        """Prepare to run the launches in order. The runner may raise `KernelRefused`."""


class QueuingDevice(Device):
    """A device that runs its launches while the host goes on, and pays a fixed price for each.

    It is given no loop that has a condition.
    """

    @abstractmethod
    def can_refuse(self, launch: Launch) -> bool:
        """Whether the launch may end the run, so that the host has to wait for it."""

    @abstractmethod
    def generate_together(self, nests: Sequence[Nest]) -> list[Launch]:
        """A few launches for independent nests, for which `generate` gives the same kernel."""


class ForeignArray(ABC):
    """Another library's array that lies on one of our devices, contiguous and complete."""

    device: Device
    spec: Spec

    @abstractmethod
    def on_host(self) -> Array: ...

    @abstractmethod
    def copy_to(self, address: int) -> None:
        """Copy it within its device, and wait until that is done."""


def allocate(device: Device, nbytes: int, purpose: str) -> Memory:
    try:
        return device.allocate(nbytes)
    except MemoryError:
        raise Error(
            f"The {device.kind} device is out of memory: {purpose} needs "
            f"{nbytes / 2**20:,.0f} MiB. Use a smaller batch or shape."
        ) from None


def storages_of(step: Any) -> list[Storage]:
    """The storages of the buffers among a step's arguments."""
    return [argument.storage for argument in step.arguments if type(argument) is Buffer]
