"""Typed pointers for kernels. They index and add like C's, and check nothing.

The classes here only describe them, to readers and to mypy; in compiled code they are addresses.
"""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from blobgraph.backends.cpu import target

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])
SomePointer = TypeVar("SomePointer", bound="Pointer[Any]")

INT32, INT64 = ir.IntType(32), ir.IntType(64)

MEANINGS: dict[Any, object] = {}
"""For each primitive's stub, the signature and the emitter that its calls compile to."""


def primitive(
    signature: Any, emit: Callable[..., Any], *matching: Any
) -> Callable[[Function], Function]:
    """Make calls of a stub, or of a Python operator, compile to `emit(builder, *arguments)`.

    `signature` is a Numba signature, or a function from the arguments' types to one or to None.
    `matching` then lists the classes of type that `emit` is for.
    """

    def define(stub: Function) -> Function:
        class Typing(AbstractTemplate):  # type: ignore[misc]
            key = stub

            def generic(self, arguments: Any, _: Any) -> Any:
                return signature(*arguments) if matching else signature

        def lower(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
            result = emit(builder, *arguments)
            return context.get_dummy_value() if called.return_type == types.void else result

        MEANINGS[stub] = signature, emit
        infer_global(stub, types.Function(Typing))
        lower_builtin(stub, *(matching or signature.args))(lower)
        return stub

    return define


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


class PointerType(types.CPointer):  # type: ignore[misc]
    """Our own subclass, so that the arithmetic below changes nothing in users' Numba code."""

    def __init__(self, dtype: Any, suffix: str = "*") -> None:
        super().__init__(dtype)
        self.name, self.element_type = f"blobgraph.{dtype}{suffix}", np.dtype(dtype.name)

    @property
    def key(self) -> str:
        return str(self.name)


register_model(PointerType)(models.PointerModel)


class Pointer(Generic[T]):
    numba_type: ClassVar[PointerType]

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError

    def __add__(self: SomePointer, elements: int) -> SomePointer:
        raise NotImplementedError


class F32(Pointer[float]):
    numba_type = PointerType(types.float32)


class I32(Pointer[int]):
    numba_type = PointerType(types.int32)


class I64(Pointer[int]):
    numba_type = PointerType(types.int64)


class Raw(Pointer[int]):
    """Bytes. A launch may pass a buffer of any dtype for it."""

    numba_type = PointerType(types.uint8)


class BlockEpilogue(Pointer[int]):
    """A kernel's last parameter, if it offers to apply generated code to its result.

    It points to the launch's words from there on: the code's address, or zero, and its arguments.
    """

    numba_type = PointerType(types.int64, "...")


def _emit_finish(b: Any, words: Any, *bounds: Any) -> None:
    address, signature = b.load(words), ir.FunctionType(INT64, [words.type, *[INT64] * 4])
    with b.if_then(cgutils.is_not_null(b, address)):
        b.call(b.inttoptr(address, signature.as_pointer()), [b.gep(words, [INT64(1)]), *bounds])


@primitive(types.void(BlockEpilogue.numba_type, *[types.int64] * 4), _emit_finish)
def finish_block(epilogue: BlockEpilogue, top: int, bottom: int, left: int, right: int) -> None:
    """Call this once for each block of the result, when it is written and still in the cache."""
    raise NotImplementedError


def _shift_signature(*operands: Any) -> Any:
    is_shift = len(operands) == 2 and isinstance(operands[0], PointerType)
    return operands[0](operands[0], types.int64) if is_shift else None


for _add in (operator.add, operator.iadd):
    primitive(_shift_signature, lambda b, p, n: b.gep(p, [n]), PointerType, types.int64)(_add)


@primitive(
    lambda pointer: types.boolean(pointer),
    lambda b, p: b.icmp_unsigned("!=", b.ptrtoint(p, INT64), INT64(0)),
    PointerType,
)
def is_given(pointer: Pointer[Any]) -> bool:
    """False for the null pointer, which is what a launch passes for None."""
    raise NotImplementedError


@primitive(F32.numba_type(), lambda b: ir.FloatType().as_pointer()(None))
def nothing() -> F32:
    """The null pointer."""
    raise NotImplementedError


def _emit_read_index(b: Any, data: Any, size: Any, index: Any) -> Any:
    element = b.gep(data, [b.mul(index, size)])
    result = cgutils.alloca_once(b, INT64)
    with b.if_else(b.icmp_signed("==", size, INT64(8))) as (wide, narrow):
        with wide:
            b.store(b.load(b.bitcast(element, INT64.as_pointer())), result)
        with narrow:
            b.store(b.sext(b.load(b.bitcast(element, INT32.as_pointer())), INT64), result)
    return b.load(result)


@primitive(types.int64(Raw.numba_type, types.int64, types.int64), _emit_read_index)
def read_index(data: Raw, itemsize: int, index: int) -> int:
    """An element of an array of int32 or int64."""
    raise NotImplementedError


@primitive(
    types.void(Raw.numba_type, Raw.numba_type, types.int64),
    lambda b, source, target, count: cgutils.raw_memmove(b, target, source, count, 1),
)
def copy_bytes(source: Raw, target: Raw, count: int) -> None:
    raise NotImplementedError


def emit_prefetch(b: Any, pointer: Any, locality: int = 3) -> None:
    address = b.bitcast(pointer, ir.IntType(8).as_pointer())
    call_llvm(b, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(locality), INT32(1))


@primitive(types.void(F32.numba_type), emit_prefetch)
def prefetch(pointer: F32) -> None:
    """Ask for a cache line. Any address will do, even one that is not mapped."""
    raise NotImplementedError


# ---- Between threads ----


@primitive(
    types.int64(I64.numba_type, types.int64), lambda b, p, n: b.atomic_rmw("add", p, n, "acq_rel")
)
def fetch_add(word: I64, amount: int) -> int:
    """Add atomically, and return what was there before."""
    raise NotImplementedError


@primitive(types.int64(I64.numba_type), lambda b, p: b.load_atomic(p, "acquire", 8))
def acquire(word: I64) -> int:
    """Read a word, and see all that its writer did before `release`."""
    raise NotImplementedError


@primitive(
    types.void(I64.numba_type, types.int64), lambda b, p, v: b.store_atomic(v, p, "release", 8)
)
def release(word: I64, value: int) -> None:
    raise NotImplementedError


@primitive(
    types.void(), lambda b: target.IS_X86 and call_llvm(b, "llvm.x86.sse2.pause", ir.VoidType())
)
def pause() -> None:
    """Tell the core that this loop is only waiting."""
    raise NotImplementedError


@primitive(types.void(), lambda b: call_llvm(b, "sched_yield", INT32))
def yield_core() -> None:
    raise NotImplementedError
