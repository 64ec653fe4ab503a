"""The exponential of vectors, good to a few units in the last place."""

import math

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.vectors import Vector, low_bits_as_exponent, splat, where

_LEAST = -87.3  # below this the result would be subnormal, which is slow, so it is zero
_MOST = 89.0  # the result overflows a little before this
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a biased exponent in the lowest bits
_LN2_HEAD = 355 / 512  # so short that its products with the exponents are exact
_LN2_TAIL = math.log(2) - _LN2_HEAD


@inline
def _split(x: Vector) -> tuple[Vector, Vector]:
    """exp(x) as a factor near one, and a power of two for `low_bits_as_exponent`."""
    biased = x * (1 / math.log(2)) + _ROUNDER
    exponent = biased - _ROUNDER
    r = x - exponent * _LN2_HEAD - exponent * _LN2_TAIL
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * tail))), biased


@inline
def exp_up_to_zero(x: Vector) -> Vector:
    """A cheaper `exp`, for lanes that are not positive."""
    factor, biased = _split(x)
    return where(x < _LEAST, splat(0), factor * low_bits_as_exponent(biased))


@inline
def exp(x: Vector) -> Vector:
    factor, biased = _split(where(x > _MOST, splat(_MOST), x))
    moved = where(x > 0, splat(1), splat(0))  # 2^128 is no float, so the factor takes one two
    y = (factor + factor * moved) * low_bits_as_exponent(biased - moved)
    return where(x < _LEAST, splat(0), y)
