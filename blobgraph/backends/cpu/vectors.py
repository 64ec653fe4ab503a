"""A vector of `WIDTH` floats, as a value in kernels.

Arithmetic and comparisons work lane by lane, and a number on either side stands for a vector.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from llvmlite import ir

from blobgraph.backends.cpu.pointers import F32, emit_is_nonzero
from blobgraph.backends.cpu.target import INSTRUCTION_SET, WIDTH
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import (
    ANNOTATIONS,
    FLOAT,
    INT32,
    INT64,
    Single,
    broadcast,
    call_llvm,
)

VECTOR, INTEGERS, MASK = (ir.VectorType(lane, WIDTH) for lane in (FLOAT, INT32, ir.IntType(1)))
DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
SUFFIX = f"v{WIDTH}f32"


class Mask(Protocol):
    def __and__(self, other: "Mask") -> "Mask": ...
    def __or__(self, other: "Mask") -> "Mask": ...


class Vector(Protocol):
    def __add__(self, other: "Vector | float") -> "Vector": ...
    def __radd__(self, other: float) -> "Vector": ...
    def __sub__(self, other: "Vector | float") -> "Vector": ...
    def __rsub__(self, other: float) -> "Vector": ...
    def __mul__(self, other: "Vector | float") -> "Vector": ...
    def __rmul__(self, other: float) -> "Vector": ...
    def __truediv__(self, other: "Vector | float") -> "Vector": ...
    def __rtruediv__(self, other: float) -> "Vector": ...
    def __lt__(self, other: "Vector | float") -> Mask: ...
    def __gt__(self, other: "Vector | float") -> Mask: ...


class Sum(Protocol):
    """A running sum of vectors in double precision, which does not drift however long it gets."""

    def __iadd__(self, term: Vector) -> "Sum": ...


ANNOTATIONS.update({Vector: VECTOR, Mask: MASK, Sum: DOUBLES})

# ---- IR, shared with the microkernel ----


def emit_splat(b: Any, scalar: Any) -> Any:
    return broadcast(b, scalar, WIDTH)


def emit_first_lanes(b: Any, count: Any) -> Any:
    count = b.select(b.icmp_signed(">", count, INT64(WIDTH)), INT64(WIDTH), count)
    return b.icmp_signed("<", INTEGERS(list(range(WIDTH))), emit_splat(b, b.trunc(count, INT32)))


def emit_load(b: Any, pointer: Any, count: Any = None) -> Any:
    """A whole vector, or its first `count` lanes."""
    address = b.bitcast(pointer, VECTOR.as_pointer())
    if count is None:
        return b.load(address, align=4)
    name, lanes = f"llvm.masked.load.{SUFFIX}.p0", emit_first_lanes(b, count)
    return call_llvm(b, name, VECTOR, address, INT32(4), lanes, VECTOR(None))


def emit_store(b: Any, pointer: Any, value: Any) -> None:
    b.store(value, b.bitcast(pointer, value.type.as_pointer()), align=4)


def emit_store_parts(b: Any, stores: Sequence[tuple[Any, Any]], count: Any) -> None:
    """Store the first `count` lanes, fewer than all, of each value at its pointer."""
    if INSTRUCTION_SET == "avx512":
        name, lanes = f"llvm.masked.store.{SUFFIX}.p0", emit_first_lanes(b, count)
        for pointer, value in stores:
            address = b.bitcast(pointer, VECTOR.as_pointer())
            call_llvm(b, name, ir.VoidType(), value, address, INT32(4), lanes)
        return
    # Elsewhere a masked store is slow or missing. A branch for each bit of the count does better.
    with b.if_then(b.icmp_signed(">", count, INT64(0))):
        _emit_store_bits(b, stores, count, 0, WIDTH // 2)


def _emit_store_bits(b: Any, stores: Sequence[Any], count: Any, first: int, lanes: int) -> None:
    if not lanes:
        return
    with b.if_else(emit_is_nonzero(b, b.and_(count, INT64(lanes)))) as (is_set, is_clear):
        with is_set:
            part = ir.VectorType(INT32, lanes)(list(range(first, first + lanes)))
            for pointer, value in stores:
                emit_store(b, b.gep(pointer, [INT64(first)]), b.shuffle_vector(value, value, part))
            _emit_store_bits(b, stores, count, first + lanes, lanes // 2)
        with is_clear:
            _emit_store_bits(b, stores, count, first, lanes // 2)


def emit_clamp(b: Any, value: Any, low: Any, high: Any) -> Any:
    value = b.select(b.fcmp_ordered("<", value, low), low, value)
    return b.select(b.fcmp_ordered(">", value, high), high, value)


def _if_whole(b: Any, count: Any) -> Any:
    return b.if_else(b.icmp_signed(">=", count, INT64(WIDTH)), likely=True)


def emit_load_some(b: Any, pointer: Any, count: Any, emit: Callable[..., Any] = emit_load) -> Any:
    with _if_whole(b, count) as (whole, part):
        with whole:
            all_lanes = b.block, emit(b, pointer)
        with part:
            some_lanes = b.block, emit(b, pointer, count)
    result = b.phi(VECTOR)
    for block, value in all_lanes, some_lanes:
        result.add_incoming(value, block)
    return result


def _emit_store_some(b: Any, pointer: Any, value: Any, count: Any) -> None:
    with _if_whole(b, count) as (whole, part):
        with whole:
            emit_store(b, pointer, value)
        with part:
            emit_store_parts(b, [(pointer, value)], count)


# ---- Functions ----


@primitive(lambda b: DOUBLES(None))
def empty_sum() -> Sum:
    raise NotImplementedError


@primitive(lambda b, so_far: b.fptrunc(so_far, VECTOR))
def rounded(so_far: Sum) -> Vector:
    raise NotImplementedError


@primitive(emit_splat)
def splat(value: Single) -> Vector:
    raise NotImplementedError


@primitive(emit_load)
def load(source: F32) -> Vector:
    raise NotImplementedError


@primitive(emit_store)
def store(target: F32, value: Vector) -> None:
    raise NotImplementedError


@primitive(emit_load_some)
def load_some(source: F32, count: int) -> Vector:
    """Read no more than `count` floats. The other lanes are zero."""
    raise NotImplementedError


@primitive(_emit_store_some)
def store_some(target: F32, value: Vector, count: int) -> None:
    """Write no more than `count` floats."""
    raise NotImplementedError


@primitive(emit_first_lanes)
def first_lanes(count: int) -> Mask:
    raise NotImplementedError


@primitive(lambda b, value: b.fcmp_unordered("uno", value, value))
def is_nan(value: Vector) -> Mask:
    raise NotImplementedError


@primitive(lambda b, left, right: b.fcmp_ordered("==", left, right))
def equal(left: Vector, right: Vector) -> Mask:
    raise NotImplementedError


@primitive(lambda b, *operands: b.select(*operands))
def where(condition: Mask, chosen: Vector, otherwise: Vector) -> Vector:
    raise NotImplementedError


@primitive(emit_clamp)
def clamp(value: Vector, low: Vector, high: Vector) -> Vector:
    """Limit each lane to the range. NaNs pass through."""
    raise NotImplementedError


@primitive(lambda b, value: call_llvm(b, f"llvm.sqrt.{SUFFIX}", VECTOR, value))
def sqrt(value: Vector) -> Vector:
    raise NotImplementedError


@primitive(
    lambda b, value: call_llvm(
        b, f"llvm.vector.reduce.fadd.{SUFFIX}", FLOAT, FLOAT(-0.0), value, fastmath=["reassoc"]
    ),
)
def total(value: Vector) -> float:
    raise NotImplementedError


@primitive(
    lambda b, value: call_llvm(b, f"llvm.vector.reduce.fmax.{SUFFIX}", FLOAT, value),
)
def largest(value: Vector) -> float:
    """The largest lane, ignoring NaNs."""
    raise NotImplementedError


@primitive(
    lambda b, value: b.bitcast(b.shl(b.bitcast(value, INTEGERS), INTEGERS(23)), VECTOR),
)
def low_bits_as_exponent(value: Vector) -> Vector:
    """The floats whose exponent fields are the lowest bits of `value`."""
    raise NotImplementedError


def _emit_swap(b: Any, value: Any, bits: Any) -> Any:
    sources, result = (
        b.xor(INTEGERS(list(range(WIDTH))), emit_splat(b, b.trunc(bits, INT32))),
        value,
    )
    for lane in map(INT32, range(WIDTH)):  # LLVM makes one permutation of this
        picked = b.extract_element(value, b.extract_element(sources, lane))
        result = b.insert_element(result, picked, lane)
    return result


@primitive(_emit_swap)
def swap_lanes(value: Vector, bits: int) -> Vector:
    """Lane i gets the value of lane i ^ bits."""
    raise NotImplementedError


def _emit_transpose(b: Any, source: Any, source_row: Any, target: Any, target_row: Any) -> None:
    rows = [emit_load(b, b.gep(source, [b.mul(INT64(i), source_row)])) for i in range(WIDTH)]
    size = WIDTH // 2
    while size:  # swap the off-diagonal blocks of this size
        upper = INTEGERS([j + (WIDTH - size) * bool(j & size) for j in range(WIDTH)])
        lower = INTEGERS([j + (WIDTH if j & size else size) for j in range(WIDTH)])
        for i in (i for i in range(WIDTH) if not i & size):
            pair = rows[i], rows[i + size]
            rows[i], rows[i + size] = b.shuffle_vector(*pair, upper), b.shuffle_vector(*pair, lower)
        size //= 2
    for i, row in enumerate(rows):
        emit_store(b, b.gep(target, [b.mul(INT64(i), target_row)]), row)


@primitive(_emit_transpose)
def transpose_square(source: F32, source_row: int, target: F32, target_row: int) -> None:
    """Transpose `WIDTH` by `WIDTH` floats, given the distances between rows."""
    raise NotImplementedError
