"""Loading and storing vectors, whatever the stride between their lanes."""

from typing import Any

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.codegen.lanes import Lanes, call, lane_type, mangled, splat, vector_of
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.loops import Step
from blobgraph.graph.spec import BOOL, DType

INT64 = ir.IntType(64)
_BYTE = np.dtype(np.uint8)
_ALIGNMENT = ir.IntType(32)(1)


class Cursor:
    """An access of the kernel. Its `stride` is the number of bytes from one lane to the next.

    Addresses are integers. A `mask` of None stands for all lanes.
    """

    def __init__(self, b: Any, dtype: DType, step: Step, stride: Any) -> None:
        self._b, self._dtype, self._step, self._stride = b, dtype, step, stride
        self._stored = _BYTE if dtype == BOOL else dtype
        self._lane = lane_type(self._stored)
        self._vector = vector_of(self._lane)

    def _pointer(self, address: Any, kind: Any) -> Any:
        return self._b.inttoptr(address, kind.as_pointer())

    def _masked(
        self, verbs: tuple[str, str], address: Any, mask: Lanes | None
    ) -> tuple[str, Any, Any]:
        """The name of an intrinsic, its pointer or pointers, and its flags."""
        b, flags = self._b, (mask or Lanes.constant(self._b, True, BOOL)).value
        if self._step is Step.UNIT:
            name = f"llvm.masked.{verbs[0]}.{mangled(self._vector)}.p0"
            return name, self._pointer(address, self._vector), flags
        offsets = b.mul(splat(b, self._stride), vector_of(INT64)(list(range(WIDTH))))
        pointers = b.inttoptr(b.add(splat(b, address), offsets), vector_of(self._lane.as_pointer()))
        return f"llvm.masked.{verbs[1]}.{mangled(self._vector)}.v{WIDTH}p0", pointers, flags

    def load(self, address: Any, mask: Lanes | None) -> Lanes:
        b = self._b
        if self._step is Step.NONE:
            value = splat(b, b.load(self._pointer(address, self._lane), align=1))
        elif self._step is Step.UNIT and mask is None:
            value = b.load(self._pointer(address, self._vector), align=1)
        else:
            name, source, flags = self._masked(("load", "gather"), address, mask)
            value = call(b, name, self._vector, source, _ALIGNMENT, flags, self._vector(None))
        return Lanes(b, value, self._stored).astype(self._dtype)

    def store(self, address: Any, lanes: Lanes, mask: Lanes | None) -> None:
        b, lanes = self._b, lanes.astype(self._stored)
        if self._step is Step.NONE:
            b.store(next(lanes.scalars()), self._pointer(address, self._lane), align=1)
        elif self._step is Step.UNIT and mask is None:
            b.store(lanes.value, self._pointer(address, self._vector), align=1)
        else:
            name, target, flags = self._masked(("store", "scatter"), address, mask)
            call(b, name, ir.VoidType(), lanes.value, target, _ALIGNMENT, flags)


def prefetch(b: Any, address: Any) -> None:
    """Ask for a cache line. Any address will do, even one that is not mapped."""
    pointer, options = b.inttoptr(address, ir.IntType(8).as_pointer()), (0, 3, 1)
    call(b, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(ir.IntType(32), options))
