"""Typed pointers for kernels. They index and add like C's, and check nothing.

The classes here only describe them, to readers and to mypy; in compiled code they are addresses.
"""

from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu import target
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.paths import fork, join_values
from blobgraph.backends.cpu.translator.values import (
    ANNOTATIONS,
    BIT,
    BYTE,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    call_llvm,
)

T = TypeVar("T")
SomePointer = TypeVar("SomePointer", bound="Pointer[Any]")


class Pointer(Generic[T]):
    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls, dtype: str, element: Any) -> None:
        super().__init_subclass__()
        cls.dtype, ANNOTATIONS[cls] = np.dtype(dtype), element.as_pointer()

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError

    def __add__(self: SomePointer, elements: int) -> SomePointer:
        raise NotImplementedError


class F32(Pointer[float], dtype="float32", element=FLOAT):
    pass


class F64(Pointer[float], dtype="float64", element=DOUBLE):
    pass


class I32(Pointer[int], dtype="int32", element=INT32):
    pass


class I64(Pointer[int], dtype="int64", element=INT64):
    pass


class Raw(Pointer[int], dtype="uint8", element=BYTE):
    """Bytes. A launch may pass a buffer of any dtype for it."""


class BlockEpilogue(Pointer[int], dtype="int64", element=INT64):
    """A kernel's last parameter, if it offers to apply generated code to its result.

    It points to the launch's words from there on: the code's address, or zero, and its arguments.
    """


def emit_is_nonzero(b: Any, value: Any) -> Any:
    return b.icmp_unsigned("!=", value, value.type(None))


def _emit_finish(b: Any, words: Any, block: Any, row: Any, *bounds: Any) -> None:
    address, signature = b.load(words), ir.FunctionType(INT64, [words.type, *[INT64] * 6])
    first, second = (b.ptrtoint(at, INT64) for at in (block, b.gep(block, [row])))
    with b.if_then(emit_is_nonzero(b, address)):
        arguments = b.gep(words, [INT64(1)]), first, b.sub(second, first), *bounds
        b.call(b.inttoptr(address, signature.as_pointer()), arguments)


@primitive(_emit_finish)
def finish_block(
    epilogue: BlockEpilogue, block: Any, row: int, top: int, bottom: int, left: int, right: int
) -> None:
    """Call this once for each block of the result, while it is still in the cache.

    `block` points to the element [top, left], within the result or elsewhere, and `row` is the
    distance between the block's rows.
    """
    raise NotImplementedError


@primitive(emit_is_nonzero)
def is_given(pointer: Any) -> bool:
    """False for the null pointer, which is what a launch passes for None."""
    raise NotImplementedError


@primitive(lambda b: FLOAT.as_pointer()(None))
def nothing() -> F32:
    """The null pointer."""
    raise NotImplementedError


@primitive(lambda b, pointer: b.bitcast(pointer, FLOAT.as_pointer()))
def as_floats(pointer: Any) -> F32:
    """The same address as another type, as with the next three."""
    raise NotImplementedError


@primitive(lambda b, pointer: b.bitcast(pointer, INT32.as_pointer()))
def as_integers(pointer: Any) -> I32:
    raise NotImplementedError


@primitive(lambda b, pointer: b.bitcast(pointer, INT64.as_pointer()))
def as_longs(pointer: Any) -> I64:
    raise NotImplementedError


@primitive(lambda b, pointer: b.bitcast(pointer, BYTE.as_pointer()))
def as_bytes(pointer: Any) -> Raw:
    raise NotImplementedError


def _emit_read_index(b: Any, data: Any, size: Any, index: Any) -> Any:
    element = b.gep(data, [b.mul(index, size)])
    wide, narrow = fork(b, b.icmp_signed("==", size, INT64(8)))
    b.position_at_end(wide)
    whole = b.load(b.bitcast(element, INT64.as_pointer()))
    b.position_at_end(narrow)
    extended = b.sext(b.load(b.bitcast(element, INT32.as_pointer())), INT64)
    return join_values(b, [(wide, whole), (narrow, extended)])


@primitive(_emit_read_index)
def read_index(data: Raw, itemsize: int, index: int) -> int:
    """An element of an array of int32 or int64."""
    raise NotImplementedError


def _emit_copy(b: Any, source: Any, target: Any, count: Any) -> None:
    call_llvm(b, "llvm.memmove.p0.p0.i64", ir.VoidType(), target, source, count, BIT(False))


@primitive(_emit_copy)
def copy_bytes(source: Raw, target: Raw, count: int) -> None:
    raise NotImplementedError


def emit_prefetch(b: Any, pointer: Any, locality: int = 3) -> None:
    address = b.bitcast(pointer, BYTE.as_pointer())
    call_llvm(b, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(locality), INT32(1))


@primitive(emit_prefetch)
def prefetch(pointer: Any) -> None:
    """Ask for a cache line. Any address will do, even one that is not mapped."""
    raise NotImplementedError


# ---- Between threads ----


@primitive(lambda b, p, n: b.atomic_rmw("add", p, n, "acq_rel"))
def fetch_add(word: I64, amount: int) -> int:
    """Add atomically, and return what was there before."""
    raise NotImplementedError


@primitive(lambda b, p: b.load_atomic(p, "acquire", 8))
def acquire(word: I64) -> int:
    """Read a word, and see all that its writer did before `release`."""
    raise NotImplementedError


@primitive(lambda b, p, v: b.store_atomic(v, p, "release", 8))
def release(word: I64, value: int) -> None:
    raise NotImplementedError


@primitive(lambda b: target.IS_X86 and call_llvm(b, "llvm.x86.sse2.pause", ir.VoidType()))
def pause() -> None:
    """Tell the core that this loop is only waiting."""
    raise NotImplementedError


@primitive(lambda b: call_llvm(b, "sched_yield", INT32))
def yield_core() -> None:
    raise NotImplementedError
