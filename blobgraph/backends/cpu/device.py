"""The CPU as a device. LLVM is imported only once something is to be compiled."""

import ctypes
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, Device, Launch, Linker, Loops, Memory
from blobgraph.backends.loops import Nest
from blobgraph.graph.spec import Array
from blobgraph.interrupts import import_whole


class CpuDevice(Device):
    kind = "cpu"
    alignment = 64
    least_alignment = 1
    enough_rows = 64

    def describe(self) -> str:
        target, pool = _module("target"), _module("thread_pool")
        return (
            f"{target.CPU_NAME}, {target.WIDTH} floats to a vector "
            f"({target.VECTORS}), {pool.SIZE} threads"
        )

    def allocate(self, nbytes: int) -> Memory:
        block = np.empty(nbytes + self.alignment, np.uint8)
        address = address_of(block)
        return Memory(block, offset := -address % self.alignment, address + offset)

    def download(self, array: Array) -> Array:
        return array

    def upload(self, target: Array, source: Array) -> None:
        target[...] = source

    def kernel_name(self, kernel: Any) -> str:
        return str(kernel.label)

    def copy(self, source: Buffer, target: Buffer, nbytes: int) -> Launch:
        launch: Launch = _module("moves").copy_launch(source, target, nbytes)
        return launch

    def transpose(
        self, source: Buffer, target: Buffer, batch: int, rows: int, columns: int
    ) -> Launch:
        launch: Launch = _module("moves").transpose_launch(source, target, batch, rows, columns)
        return launch

    def can_generate(self, size: int) -> bool:
        return True

    def generate(self, nest: Nest) -> Launch:
        launch: Launch = _module("codegen.kernels").generated_launch(nest)
        return launch

    def with_epilogue(self, launch: Launch, nest: Nest, slot: int) -> Launch:
        fused: Launch = _module("codegen.kernels").with_epilogue(launch, nest, slot)
        return fused

    def compile(self, launches: Sequence[Launch], loops: Loops | None = None) -> Linker:
        link: Linker = _module("table").Table(launches, loops).link
        return link


def address_of(array: Array) -> int:
    """Of a writable array. This is several times as quick as asking NumPy."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


@cache
def _module(name: str) -> ModuleType:
    return import_whole(f"{__package__}.{name}")


HOST = CpuDevice()
