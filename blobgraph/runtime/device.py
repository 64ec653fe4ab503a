"""What the runtime needs from a device. Each one lives in a folder of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from blobgraph.graph.spec import Array, Spec

if TYPE_CHECKING:
    from blobgraph.runtime.steps import Buffer, Launch, Storage

DeviceArray: TypeAlias = Any
"""A NumPy array, or a CuPy one. It is only ever sliced, viewed as another dtype and reshaped."""


class Region(NamedTuple):
    """Device memory from some byte of a block onwards. It keeps the block alive."""

    block: DeviceArray
    offset: int
    address: int

    def shifted(self, nbytes: int) -> "Region":
        return Region(self.block, self.offset + nbytes, self.address + nbytes)

    def view(self, spec: Spec) -> DeviceArray:
        if spec.dtype.hasobject:  # Python objects cannot live in raw memory; they are the block
            return self.block
        piece = self.block[self.offset : self.offset + spec.nbytes]
        return piece.view(spec.dtype).reshape(spec.shape)


Locate: TypeAlias = Callable[["Storage"], Region]
Runner: TypeAlias = Callable[[int], None]
"""Runs something that many times over."""
Linker: TypeAlias = Callable[[Locate], Runner]
"""Compiled work that still lacks its addresses."""


class KernelRefused(Exception):
    """A kernel met a value that it cannot use, such as a label out of range, and all work ended."""

    def __init__(self, launch: "Launch") -> None:
        self.launch = launch


class Device(ABC):
    kind: str
    """The name under which its kernels are registered."""
    alignment: int
    """In bytes, of all that it allocates and that lies in its arenas."""

    @abstractmethod
    def describe(self) -> str:
        """One line for `blobgraph info`."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Region:
        """Aligned, uninitialised memory. Raises MemoryError if there is none."""

    @abstractmethod
    def download(self, array: DeviceArray) -> Array:
        """The array's contents on the host. This need not be a copy."""

    @abstractmethod
    def upload(self, target: DeviceArray, source: Array) -> None:
        """Overwrite `target` with an array of its shape and dtype, whatever its strides."""

    def evidence_in(self, launch: "Launch") -> Sequence["Storage"]:
        """What no later step may overwrite, so that the launch's refusal can be explained."""
        return ()

    def synchronize(self) -> None:  # noqa: B027
        """Wait for queued work. Only timing needs this, since a download does it too."""

    @abstractmethod
    def copy(self, source: "Buffer", target: "Buffer", nbytes: int) -> "Launch":
        """A launch that copies bytes."""

    @abstractmethod
    def transpose(
        self, source: "Buffer", target: "Buffer", batch: int, rows: int, columns: int
    ) -> "Launch":
        """A launch that turns float32 [batch, rows, columns] into [batch, columns, rows]."""

    @abstractmethod
    def compile(self, launches: Sequence["Launch"]) -> Linker:
        """Prepare to run the launches in order. The runner may raise `KernelRefused`."""
