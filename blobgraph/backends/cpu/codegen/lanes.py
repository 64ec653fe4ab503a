"""A vector in LLVM IR, with Python's operators, so that formulas read like formulas."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.target import INSTRUCTION_SET, WIDTH, host_has
from blobgraph.graph.spec import BOOL, FLOAT32, INT32, DType

Operand: TypeAlias = "Lanes | float"

_FLOATS = {4: ir.FloatType(), 8: ir.DoubleType()}

_NATIVE_CASTS = {
    instruction: f"llvm.x86.{name}"
    for kind, feature, *names in [
        ("avx512", "avx512f", "avx512.mask.cvtps2dq.512", "avx512.mask.cvttps2dq.512"),
        ("avx2", "avx", "avx.cvt.ps2dq.256", "avx.cvtt.ps2dq.256"),
    ]
    if kind == INSTRUCTION_SET and host_has(feature)
    for instruction, name in zip(("cvtps2dq", "cvttps2dq"), names)
}
_CURRENT_ROUNDING = ir.IntType(32)(4)


def lane_type(dtype: DType) -> Any:
    """A half type, which is only ever moved or cast, counts as an integer."""
    if dtype.kind == "f" and dtype.itemsize in _FLOATS:
        return _FLOATS[dtype.itemsize]
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def vector_of(lane: Any) -> Any:
    return ir.VectorType(lane, WIDTH)


def mangled(kind: Any) -> str:
    """How a vector type is spelt in the names of intrinsics."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def call(b: Any, name: str, result: Any, *arguments: Any) -> Any:
    function = b.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = ir.Function(b.module, signature, name)
    return b.call(function, arguments)


def splat(b: Any, scalar: Any) -> Any:
    zero = ir.IntType(32)(0)
    first = b.insert_element(vector_of(scalar.type)(ir.Undefined), scalar, zero)
    return b.shuffle_vector(first, first, vector_of(zero.type)(None))


class Lanes:
    """`WIDTH` numbers of one dtype. Each operation rounds by itself, as NumPy's do."""

    def __init__(self, b: Any, value: Any, dtype: DType) -> None:
        self.b, self.value, self.dtype = b, value, dtype

    @classmethod
    def constant(cls, b: Any, number: float, dtype: DType) -> "Lanes":
        plain = float(number) if dtype.kind == "f" else int(number)
        return cls(b, vector_of(lane_type(dtype))([plain] * WIDTH), dtype)

    def like(self, other: Operand) -> "Lanes":
        return other if isinstance(other, Lanes) else Lanes.constant(self.b, other, self.dtype)

    def _binary(self, for_floats: str, for_integers: str, other: Operand) -> "Lanes":
        emit = getattr(self.b, for_floats if self.dtype.kind == "f" else for_integers)
        return Lanes(self.b, emit(self.value, self.like(other).value), self.dtype)

    def __add__(self, other: Operand) -> "Lanes":
        return self._binary("fadd", "add", other)

    def __sub__(self, other: Operand) -> "Lanes":
        return self._binary("fsub", "sub", other)

    def __mul__(self, other: Operand) -> "Lanes":
        return self._binary("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> "Lanes":
        return self._binary("fdiv", "", other)

    def __and__(self, other: Operand) -> "Lanes":
        return self._binary("", "and_", other)

    def __or__(self, other: Operand) -> "Lanes":
        return self._binary("", "or_", other)

    def __xor__(self, other: Operand) -> "Lanes":
        return self._binary("", "xor", other)

    def __lshift__(self, other: Operand) -> "Lanes":
        return self._binary("", "shl", other)

    def __rshift__(self, other: Operand) -> "Lanes":
        return self._binary("", "ashr", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Lanes":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Lanes":
        return self.like(other) / self

    def __neg__(self) -> "Lanes":
        is_float = self.dtype.kind == "f"
        return Lanes(self.b, self.b.fneg(self.value), self.dtype) if is_float else 0 - self

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs") if self.dtype.kind == "f" else where(self < 0, -self, self)

    def compare(self, relation: str, other: Operand) -> "Lanes":
        """Of the relations, only "!=" holds for a NaN."""
        b = self.b
        emit = b.icmp_signed if self.dtype.kind == "i" else b.icmp_unsigned
        if self.dtype.kind == "f":
            emit = b.fcmp_unordered if relation == "!=" else b.fcmp_ordered
        return Lanes(b, emit(relation, self.value, self.like(other).value), BOOL)

    def __lt__(self, other: Operand) -> "Lanes":
        return self.compare("<", other)

    def __gt__(self, other: Operand) -> "Lanes":
        return self.compare(">", other)

    def equals(self, other: Operand) -> "Lanes":
        return self.compare("==", other)

    def intrinsic(self, name: str, *others: Operand) -> "Lanes":
        kind, values = self.value.type, (self.like(other).value for other in others)
        result = call(self.b, f"llvm.{name}.{mangled(kind)}", kind, self.value, *values)
        return Lanes(self.b, result, self.dtype)

    def times_plus(self, factor: Operand, term: Operand) -> "Lanes":
        """With one rounding, where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def reinterpreted(self, dtype: Any) -> "Lanes":
        dtype = np.dtype(dtype)
        return Lanes(self.b, self.b.bitcast(self.value, vector_of(lane_type(dtype))), dtype)

    def astype(self, dtype: Any) -> "Lanes":
        """Between the dtypes of arithmetic; see `halves.cast` for the others."""
        old, new, b = self.dtype, np.dtype(dtype), self.b
        if new == old:
            return self
        if new == BOOL:
            return self.compare("!=", 0)
        if old.kind == "f" and new.kind != "f":
            return self._truncated(new)
        if old.kind != "f" and new.kind == "f":
            emit = b.sitofp if old.kind == "i" else b.uitofp
        elif new.itemsize < old.itemsize:
            emit = b.fptrunc if old.kind == "f" else b.trunc
        else:
            emit = {"f": b.fpext, "i": b.sext}.get(old.kind, b.zext)
        return Lanes(b, emit(self.value, vector_of(lane_type(new))), new)

    def _truncated(self, dtype: DType) -> "Lanes":
        """As in NumPy on x86, what is out of range becomes the least int32 or int64."""
        wide = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
        if self._has_native_cast(dtype):
            return self._natively("cvttps2dq").astype(dtype)
        emit = self.b.fptoui if dtype == np.uint64 else self.b.fptosi
        least = -(1 << 8 * wide.itemsize - 1)
        fits = (self > -1) & (self < 2.0**64) if dtype == np.uint64 else abs(self) < -float(least)
        result = Lanes(self.b, emit(self.value, vector_of(lane_type(wide))), wide)
        return where(fits, result, least).astype(dtype)

    def rounded_to(self, dtype: DType) -> "Lanes":
        """`rint` and then `astype`, for which x86 has one instruction."""
        is_native = self._has_native_cast(dtype)
        return (self._natively("cvtps2dq") if is_native else self.intrinsic("rint")).astype(dtype)

    def _has_native_cast(self, dtype: DType) -> bool:
        fits = dtype.kind in "iu" and np.can_cast(dtype, INT32)
        return bool(_NATIVE_CASTS) and self.dtype == FLOAT32 and fits

    def _natively(self, instruction: str) -> "Lanes":
        """x86's own casts of float32 to int32 need no test of the range."""
        kind = vector_of(lane_type(INT32))
        unmasked = kind(None), ir.IntType(WIDTH)(-1), _CURRENT_ROUNDING
        arguments = self.value, *(unmasked if WIDTH == 16 else ())
        return Lanes(self.b, call(self.b, _NATIVE_CASTS[instruction], kind, *arguments), INT32)

    def any(self) -> Any:
        """Whether any of these flags is set, as one flag."""
        bits = self.b.bitcast(self.value, ir.IntType(WIDTH))
        return self.b.icmp_unsigned("!=", bits, bits.type(0))

    def scalars(self) -> Iterator[Any]:
        return (self.b.extract_element(self.value, ir.IntType(32)(at)) for at in range(WIDTH))


def where(condition: Lanes, chosen: Operand, otherwise: Operand) -> Lanes:
    model = chosen if isinstance(chosen, Lanes) else otherwise
    assert isinstance(model, Lanes)
    values = model.like(chosen).value, model.like(otherwise).value
    return Lanes(model.b, model.b.select(condition.value, *values), model.dtype)


def each_lane(function: str, *operands: Lanes) -> Lanes:
    """Call a function of the C library, given by its name for doubles, on each lane in turn."""
    b, dtype, result = operands[0].b, operands[0].dtype, operands[0].value
    name = function + "f" * (dtype.itemsize == 4)
    for at, arguments in enumerate(zip(*(operand.scalars() for operand in operands))):
        number = call(b, name, lane_type(dtype), *arguments)
        result = b.insert_element(result, number, ir.IntType(32)(at))
    return Lanes(b, result, dtype)
