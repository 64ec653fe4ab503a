"""Casts from and to float16 and bfloat16, which go by way of float32."""

from typing import Any

import numpy as np
from llvmlite import ir

from blobgraph.backends.cpu.codegen.lanes import Lanes, call, lane_type, vector_of, where
from blobgraph.backends.cpu.target import CPU_FEATURES, INSTRUCTION_SET, WIDTH
from blobgraph.graph.spec import FLOAT16, FLOAT32, FLOAT64, DType
from blobgraph.proto.dtypes import is_half

HAS_F16C = "+f16c" in CPU_FEATURES.split(",") and INSTRUCTION_SET in ("avx2", "avx512")
"""Without it, LLVM's own casts of float16 would call a library."""

_INFINITY, _HALF_INFINITY, _HALF_NAN = 0x7F800000, 0x7C00, 0x7E00
_EXPONENT_GAP = (127 - 15) << 23  # between the biases of float32 and float16
_TO_NEAREST = ir.IntType(32)(0)


def cast(x: Lanes, dtype: DType) -> Lanes:
    """`astype` for any dtypes. Ties go to even, NaN stays NaN, and overflow gives infinity."""
    if is_half(x.dtype) and dtype != x.dtype:
        x = _from_float16(x) if x.dtype == FLOAT16 else _from_bfloat16(x)
    if not is_half(dtype) or dtype == x.dtype:
        return x.astype(dtype)
    is_exact = np.can_cast(x.dtype, FLOAT32)
    single = x.astype(FLOAT32) if is_exact else _rounded_to_odd(x.astype(FLOAT64))
    return Lanes(x.b, (_to_float16 if dtype == FLOAT16 else _to_bfloat16)(single), dtype)


def _rounded_to_odd(x: Lanes) -> Lanes:
    """To float32. Its last bit tells that something was lost, so a second rounding sees no tie."""
    nearest = x.astype(FLOAT32)
    back, bits = nearest.astype(FLOAT64), nearest.reinterpreted(np.int32)
    bits = where(abs(back) > abs(x), bits - 1, bits)
    return where(back.equals(x), bits, bits | 1).reinterpreted(FLOAT32)


def _from_bfloat16(x: Lanes) -> Lanes:
    return (x.reinterpreted(np.uint16).astype(np.int32) << 16).reinterpreted(FLOAT32)


def _to_bfloat16(x: Lanes) -> Any:
    """The processors' own instruction for this would flush subnormals to zero."""
    bits = x.reinterpreted(np.int32)
    rounded = where(x.equals(x), bits + 0x7FFF + (bits >> 16 & 1), bits | 0x400000)
    return (rounded >> 16).astype(np.uint16).value


def _from_float16(x: Lanes) -> Lanes:
    if HAS_F16C:
        halves = x.b.bitcast(x.value, vector_of(ir.HalfType()))
        return Lanes(x.b, x.b.fpext(halves, vector_of(lane_type(FLOAT32))), FLOAT32)
    bits = x.reinterpreted(np.uint16).astype(np.int32)
    size = bits & 0x7FFF
    subnormal = (size.astype(FLOAT32) * 2.0**-24).reinterpreted(np.int32)
    finite = where(size < 0x400, subnormal, (size << 13) + _EXPONENT_GAP)
    result = where(size < _HALF_INFINITY, finite, size << 13 | _INFINITY)
    return (result | (bits & 0x8000) << 16).reinterpreted(FLOAT32)


def _to_float16(x: Lanes) -> Any:
    # Given a plain `fptrunc`, LLVM would move the arithmetic before it into float16.
    kind = vector_of(lane_type(FLOAT16))
    if HAS_F16C and WIDTH == 16:
        name, unmasked = "llvm.x86.avx512.mask.vcvtps2ph.512", (kind(None), ir.IntType(WIDTH)(-1))
        return call(x.b, name, kind, x.value, _TO_NEAREST, *unmasked)
    if HAS_F16C:
        return call(x.b, "llvm.x86.vcvtps2ph.256", kind, x.value, _TO_NEAREST)
    bits = x.reinterpreted(np.int32)
    size = bits & 0x7FFFFFFF
    subnormal = (abs(x) + 0.5).reinterpreted(np.int32) & 0x7FF  # 0.5 has the subnormals' spacing
    normal = (size - _EXPONENT_GAP + 0xFFF + (size >> 13 & 1)) >> 13
    result = where(abs(x) < 2.0**-14, subnormal, normal.intrinsic("smin", _HALF_INFINITY))
    result = where(size > _INFINITY, _HALF_NAN, result)
    return (result | bits >> 16 & 0x8000).astype(np.uint16).value
