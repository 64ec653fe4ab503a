"""Loads that widen float16 and bfloat16, so that one inline function serves all three types.

An inline function is compiled anew for each type of pointer that it is given.
"""

from typing import Any

from llvmlite import ir

from blobgraph.backends.cpu.codegen.halves import cast
from blobgraph.backends.cpu.codegen.lanes import Lanes
from blobgraph.backends.cpu.pointers import Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import FLOAT, INT32, INT64, call_llvm
from blobgraph.backends.cpu.vectors import (
    INTEGERS,
    VECTOR,
    Vector,
    emit_first_lanes,
    emit_load,
    emit_load_some,
)
from blobgraph.graph.spec import FLOAT16, FLOAT32

_FLOAT16, _BFLOAT16 = ir.HalfType(), ir.IntType(16)  # what the pointers point to
_BITS = ir.VectorType(ir.IntType(16), WIDTH)


def _emit_load_bits(b: Any, pointer: Any, count: Any) -> Any:
    address = b.bitcast(pointer, _BITS.as_pointer())
    if count is None:
        return b.load(address, align=2)
    name, lanes = f"llvm.masked.load.v{WIDTH}i16.p0", emit_first_lanes(b, count)
    return call_llvm(b, name, _BITS, address, INT32(2), lanes, _BITS(None))


def emit_load_float16(b: Any, pointer: Any, count: Any = None) -> Any:
    return cast(Lanes(b, _emit_load_bits(b, pointer, count), FLOAT16), FLOAT32).value


def emit_load_bfloat16(b: Any, pointer: Any, count: Any = None) -> Any:
    bits = b.zext(_emit_load_bits(b, pointer, count), INTEGERS)
    return b.bitcast(b.shl(bits, INTEGERS(16)), VECTOR)


_LOADS = {FLOAT: emit_load, _FLOAT16: emit_load_float16, _BFLOAT16: emit_load_bfloat16}


@primitive(lambda b, pointer: b.bitcast(pointer, _FLOAT16.as_pointer()))
def as_float16(pointer: Raw) -> Any:
    raise NotImplementedError


@primitive(lambda b, pointer: b.bitcast(pointer, _BFLOAT16.as_pointer()))
def as_bfloat16(pointer: Raw) -> Any:
    raise NotImplementedError


@primitive(lambda b, source, count: emit_load_some(b, source, count, _LOADS[source.type.pointee]))
def load_widened(source: Any, count: int) -> Vector:
    """`load_some` from an `F32`, or from what the two functions above give."""
    raise NotImplementedError


def _emit_read(b: Any, source: Any) -> Any:
    if source.type.pointee == FLOAT:
        return b.load(source)
    return b.extract_element(_LOADS[source.type.pointee](b, source, INT64(1)), INT32(0))


@primitive(_emit_read)
def read_widened(source: Any) -> float:
    """The same for one number."""
    raise NotImplementedError
