"""Transcendental functions on vectors, good to a few units in the last place."""

import math

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.vectors import Vector, clamp, low_bits_as_exponent, splat, where

_LEAST, _MOST = -87.3, 88.3  # between these, the power of two is a normal float
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a biased exponent in the lowest bits
_LN2_HEAD = 355 / 512  # so short that its products with the exponents are exact
_LN2_TAIL = math.log(2) - _LN2_HEAD


@inline
def exp(x: Vector) -> Vector:
    bounded = clamp(x, splat(_LEAST), splat(_MOST))
    biased = bounded * (1 / math.log(2)) + _ROUNDER
    exponent = biased - _ROUNDER
    r = bounded - exponent * _LN2_HEAD - exponent * _LN2_TAIL
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    y = (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * tail)))) * low_bits_as_exponent(biased)
    return where(x < _LEAST, splat(0), where(x > _MOST, splat(math.inf), y))


@inline
def tanh(x: Vector) -> Vector:
    square = x * x
    series = -1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835)))
    return where(square < 0.09, x + x * square * series, 1 - 2 / (exp(x + x) + 1))
