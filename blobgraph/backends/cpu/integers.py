"""A vector of `WIDTH` int32, as a value in kernels, and dot products of narrower integers.

Arithmetic works lane by lane and wraps around. A number on either side stands for a vector.
"""

from functools import reduce
from typing import Any, Protocol

from llvmlite import ir

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import I32, Raw, as_floats
from blobgraph.backends.cpu.target import HAS_VNNI, INSTRUCTION_SET, WIDTH, host_has
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import ANNOTATIONS, BYTE, INT32, INT64, call_llvm
from blobgraph.backends.cpu.vectors import (
    INTEGERS,
    VECTOR,
    Vector,
    emit_splat,
    load,
    load_some,
    store,
)

_SHORT = ir.IntType(16)
_BYTES, _QUADS = ir.VectorType(BYTE, WIDTH), ir.VectorType(BYTE, 4 * WIDTH)
_PAIRS = ir.VectorType(_SHORT, 2 * WIDTH)


def _intrinsic(*candidates: tuple[str, str, str]) -> str | None:
    """Each candidate has an instruction set, the features that it needs, and a name."""
    usable = (
        name for kind, needs, name in candidates if kind == INSTRUCTION_SET and host_has(needs)
    )
    return next((f"llvm.x86.{name}" for name in usable), None)


_PAIRS_INTRINSIC = _intrinsic(
    ("avx512", "avx512bw", "avx512.pmaddw.d.512"),
    ("avx2", "avx2", "avx2.pmadd.wd"),
    ("sse", "sse2", "sse2.pmadd.wd"),
)
_QUADS_INTRINSIC = _intrinsic(
    ("avx512", "avx512vnni", "avx512.vpdpbusd.512"),
    ("avx2", "avxvnni", "avx512.vpdpbusd.256"),
    ("avx2", "avx512vnni avx512vl", "avx512.vpdpbusd.256"),
)
_ADD_PAIRS_INTRINSIC = _QUADS_INTRINSIC and _QUADS_INTRINSIC.replace("vpdpbusd", "vpdpwssd")
_SHORT_SUMS_INTRINSIC = _intrinsic(
    ("avx512", "avx512bw", "avx512.pmaddubs.w.512"),
    ("avx2", "avx2", "avx2.pmadd.ub.sw"),
    ("sse", "ssse3", "ssse3.pmadd.ub.sw.128"),
)

LIMITS_PAIRS = not HAS_VNNI and _SHORT_SUMS_INTRINSIC is not None
"""Whether `dot_quads` adds up pairs of products in 16 bits, and so needs them to be small."""
LARGEST_PAIR = 128  # 255 times this fits into an int16


class Integers(Protocol):
    def __add__(self, other: "Integers | int") -> "Integers": ...
    def __sub__(self, other: "Integers | int") -> "Integers": ...
    def __mul__(self, other: "Integers | int") -> "Integers": ...
    def __and__(self, other: "Integers | int") -> "Integers": ...
    def __or__(self, other: "Integers | int") -> "Integers": ...
    def __xor__(self, other: "Integers | int") -> "Integers": ...


ANNOTATIONS[Integers] = INTEGERS

# ---- Dot products within each lane ----


def _emit_portable_dot(b: Any, left: Any, right: Any, terms: int, is_left_signed: bool) -> Any:
    narrow, wide = (ir.VectorType(ir.IntType(bits), terms * WIDTH) for bits in (32 // terms, 32))
    left = (b.sext if is_left_signed else b.zext)(b.bitcast(left, narrow), wide)
    products = b.mul(left, b.sext(b.bitcast(right, narrow), wide))
    picks = (INTEGERS(list(range(term, terms * WIDTH, terms))) for term in range(terms))
    return reduce(b.add, [b.shuffle_vector(products, products, pick) for pick in picks])


def emit_dot_pairs(b: Any, so_far: Any, left: Any, right: Any) -> Any:
    if HAS_VNNI and _ADD_PAIRS_INTRINSIC:
        return call_llvm(b, _ADD_PAIRS_INTRINSIC, INTEGERS, so_far, left, right)
    if _PAIRS_INTRINSIC is None:
        return b.add(so_far, _emit_portable_dot(b, left, right, 2, is_left_signed=True))
    factors = b.bitcast(left, _PAIRS), b.bitcast(right, _PAIRS)
    total = b.add(so_far, call_llvm(b, _PAIRS_INTRINSIC, INTEGERS, *factors))
    # Without this barrier, LLVM reorders long sums so that they need more registers than there are.
    return b.asm(ir.FunctionType(INTEGERS, [INTEGERS]), "", "=v,0", [total], side_effect=True)


def emit_dot_quads(b: Any, so_far: Any, left: Any, right: Any) -> Any:
    if HAS_VNNI and _QUADS_INTRINSIC:
        return call_llvm(b, _QUADS_INTRINSIC, INTEGERS, so_far, left, right)
    if LIMITS_PAIRS and _SHORT_SUMS_INTRINSIC:
        factors = b.bitcast(left, _QUADS), b.bitcast(right, _QUADS)
        pairs = call_llvm(b, _SHORT_SUMS_INTRINSIC, _PAIRS, *factors)
        return emit_dot_pairs(b, so_far, pairs, _PAIRS(1))
    return b.add(so_far, _emit_portable_dot(b, left, right, 4, is_left_signed=False))


@primitive(emit_dot_quads)
def dot_quads(so_far: Integers, left: Integers, right: Integers) -> Integers:
    """Add to each lane the products of its four uint8 on the left with its four int8 on the right.

    If it `LIMITS_PAIRS`, neither the first two int8 nor the last two may add up to more than
    `LARGEST_PAIR` in size.
    """
    raise NotImplementedError


@primitive(emit_dot_pairs)
def dot_pairs(so_far: Integers, left: Integers, right: Integers) -> Integers:
    """Add to each lane the products of its two int16 on the left with its two on the right."""
    raise NotImplementedError


# ---- Other arithmetic ----


@primitive(lambda b, value: emit_splat(b, b.trunc(value, INT32)))
def splat_integer(value: int) -> Integers:
    raise NotImplementedError


@primitive(lambda b, value, bits: b.ashr(value, emit_splat(b, b.trunc(bits, INT32))))
def shifted_right(value: Integers, bits: int) -> Integers:
    """By 0 to 31 bits, keeping the sign."""
    raise NotImplementedError


@primitive(lambda b, *pair: call_llvm(b, f"llvm.smax.v{WIDTH}i32", INTEGERS, *pair))
def larger(left: Integers, right: Integers) -> Integers:
    raise NotImplementedError


@primitive(
    lambda b, value: b.sext(
        call_llvm(b, f"llvm.vector.reduce.add.v{WIDTH}i32", INT32, value), INT64
    )
)
def integer_total(value: Integers) -> int:
    raise NotImplementedError


# ---- Memory ----


@primitive(lambda b, value: b.bitcast(value, INTEGERS))
def _bits(value: Vector) -> Integers:
    raise NotImplementedError


@primitive(lambda b, value: b.bitcast(value, VECTOR))
def _floats(bits: Integers) -> Vector:
    raise NotImplementedError


@inline
def load_words(source: I32 | Raw) -> Integers:
    return _bits(load(as_floats(source)))


@inline
def load_some_words(source: I32 | Raw, count: int) -> Integers:
    return _bits(load_some(as_floats(source), count))


@inline
def store_words(target: I32 | Raw, value: Integers) -> None:
    store(as_floats(target), _floats(value))


@primitive(
    lambda b, source: b.zext(b.load(b.bitcast(source, _BYTES.as_pointer()), align=1), INTEGERS)
)
def load_bytes(source: Raw) -> Integers:
    """A uint8 for each lane."""
    raise NotImplementedError


@primitive(
    lambda b, target, value: b.store(
        b.trunc(value, _BYTES), b.bitcast(target, _BYTES.as_pointer()), align=1
    )
)
def store_bytes(target: Raw, value: Integers) -> None:
    """The lowest byte of each lane."""
    raise NotImplementedError
