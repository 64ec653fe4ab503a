"""The CPU as a device. Numba is imported only once something is to be compiled."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from blobgraph.graph.spec import Array
from blobgraph.runtime.device import Device, Linker, Region

if TYPE_CHECKING:
    from blobgraph.runtime.steps import Buffer, Launch


class CpuDevice(Device):
    kind = "cpu"
    alignment = 64

    def describe(self) -> str:
        from blobgraph.runtime.cpu import target, team

        return (
            f"{target.CPU_NAME}, {target.WIDTH} floats to a vector "
            f"({target.INSTRUCTION_SET}), {team.SIZE} threads"
        )

    def allocate(self, nbytes: int) -> Region:
        block = np.empty(nbytes + self.alignment, np.uint8)
        address = block.__array_interface__["data"][0]
        return Region(block, 0, address).shifted(-address % self.alignment)

    def download(self, array: Array) -> Array:
        return array

    def upload(self, target: Array, source: Array) -> None:
        target[...] = source

    def copy(self, source: "Buffer", target: "Buffer", nbytes: int) -> "Launch":
        from blobgraph.runtime.cpu.moves import copy_launch

        return copy_launch(source, target, nbytes)

    def transpose(
        self, source: "Buffer", target: "Buffer", batch: int, rows: int, columns: int
    ) -> "Launch":
        from blobgraph.runtime.cpu.moves import transpose_launch

        return transpose_launch(source, target, batch, rows, columns)

    def compile(self, launches: Sequence["Launch"]) -> Linker:
        from blobgraph.runtime.cpu.table import Table

        return Table(launches).link


HOST = CpuDevice()
