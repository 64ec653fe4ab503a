"""Transcendental functions on vectors of float32, good to a few units in the last place.

The coefficients are those of Taylor series, or else minimax fits of the relative error. The rarer
functions work in double precision inside, which keeps them short.
"""

import math
from collections.abc import Sequence

import numpy as np

from blobgraph.backends.cpu.codegen.lanes import Lanes, each_lane, where

_LEAST, _MOST = -87.33654, 88.72284  # between these, exp is a normal float
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the lowest bits
_LN2_HEAD = 355 / 512  # so short that its products with the exponents are exact
_LN2_TAIL = math.log(2) - _LN2_HEAD
_HALF_PI_HEAD = 1.5707963267341256  # 33 bits
_HALF_PI_TAIL = 6.077100506506192e-11

_EXP = 1, 1, 0.499999934, 0.166665206, 0.0416683879, 0.00836871495, 0.00138145994
_ERF_ABOVE = 1.12837915, 0.189665071, 0.0526678701, 3.73827768e-3, 2.8506178e-4, 2.06649999e-6
_ERF_BELOW = 1, 0.501419074, 0.113818251, 0.0149141372, 1.15736181e-3, 3.82702797e-5
_TANH_ABOVE = 1, 0.133810242, 3.49558639e-3, 2.06090544e-5, 1.33546247e-8
_TANH_BELOW = 1, 0.467143398, 0.0258769756, 3.285632e-4, 7.77654282e-7


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.times_plus(x, coefficient)
    return result


def _with_sign_of(source: Lanes, size: Lanes) -> Lanes:
    return size.intrinsic("copysign", source)


def exp(x: Lanes) -> Lanes:
    """What would be subnormal is zero, since processors take very long to make those."""
    rounded = x.times_plus(1 / math.log(2), _ROUNDER)
    exponent = rounded - _ROUNDER
    r = exponent.times_plus(-_LN2_TAIL, exponent.times_plus(-_LN2_HEAD, x))
    bits = _polynomial(r, _EXP).reinterpreted(np.int32) + (rounded.reinterpreted(np.int32) << 23)
    return where(x < _LEAST, 0, where(x < _MOST, bits.reinterpreted(np.float32), x + math.inf))


def expm1(x: Lanes) -> Lanes:
    series = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 10)])
    return where(abs(x) < 0.6, series, exp(x) - 1)


def _log_in(dtype: type, x: Lanes, terms: int) -> Lanes:
    """x is 2^e · m with m near one, and log(m) is a series in (m - 1) / (m + 1)."""
    is_tiny = x < 2.0**-126
    bits = where(is_tiny, x * 2.0**24, x).reinterpreted(np.int32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
    m = (bits - (exponent << 23)).reinterpreted(np.float32).astype(dtype)
    e, s = where(is_tiny, exponent - 24, exponent).astype(dtype), (m - 1) / (m + 1)
    series = s * _polynomial(s * s, [2 / (2 * n + 1) for n in range(terms)])
    result = e.times_plus(_LN2_HEAD, e.times_plus(_LN2_TAIL, series))
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special.astype(dtype))


def log(x: Lanes) -> Lanes:
    return _log_in(np.float32, x, terms=5)


def log1p(x: Lanes) -> Lanes:
    rounded = 1 + x
    lost = where((x > -1) & (x < 2.0**24), (x - (rounded - 1)) / rounded, 0)
    return where(x.equals(0), x, log(rounded) + lost)


def _saturating(x: Lanes, above: Sequence[float], below: Sequence[float], end: float) -> Lanes:
    """An odd rational function, which is exactly one from `end` onwards."""
    size, square = abs(x), x * x
    ratio = size * _polynomial(square, above) / _polynomial(square, below)
    return _with_sign_of(x, where((size > end) | (ratio > 1), 1, ratio))


def erf(x: Lanes) -> Lanes:
    return _saturating(x, _ERF_ABOVE, _ERF_BELOW, 3.9)


def tanh(x: Lanes) -> Lanes:
    return _saturating(x, _TANH_ABOVE, _TANH_BELOW, 9)


def cosh(x: Lanes) -> Lanes:
    root = exp(abs(x) * 0.5)  # exp itself overflows a little sooner than cosh
    return (root * 0.5).times_plus(root, 0.5 / root / root)


def sinh(x: Lanes) -> Lanes:
    grown = expm1(abs(x))
    return _with_sign_of(x, where(abs(x) < 20, (grown + grown / (grown + 1)) * 0.5, cosh(x)))


def _exp_of_double(x: Lanes) -> Lanes:
    head = x.astype(np.float32)
    rest = where(abs(head) < 100, (x - head.astype(np.float64)).astype(np.float32), 0)
    rough = exp(head)
    return where(rough < math.inf, rough.times_plus(rest, rough), rough)


def cbrt(x: Lanes) -> Lanes:
    return _with_sign_of(x, _exp_of_double(_log_in(np.float64, abs(x), terms=7) / 3))


def power(x: Lanes, y: Lanes) -> Lanes:
    size = _exp_of_double(_log_in(np.float64, abs(x), terms=7) * y.astype(np.float64))
    size = where(abs(x).equals(1), 1, size)
    is_whole, is_even = (z.intrinsic("trunc").equals(z) for z in (y, y * 0.5))
    result = where(is_whole & (is_even ^ True), _with_sign_of(x, size), size)
    is_undefined = (x < 0) & (x > -math.inf) & (is_whole ^ True)
    return where(y.equals(0), 1, where(is_undefined, math.nan, result))


def _sine(x: Lanes, quarter_turns: int) -> Lanes:
    """In double precision, sin(x + quarter_turns · π / 2)."""
    wide = x.astype(np.float64)
    turns = (wide * (2 / math.pi)).intrinsic("rint")
    r = turns.times_plus(-_HALF_PI_TAIL, turns.times_plus(-_HALF_PI_HEAD, wide))
    r = where(turns.equals(0), wide, r)  # which keeps the sign of a zero
    even, odd = ([(-1) ** n / math.factorial(2 * n + k) for n in range(6)] for k in (0, 1))
    quarter = turns.astype(np.int32) + quarter_turns
    size = where((quarter & 1).equals(0), r * _polynomial(r * r, odd), _polynomial(r * r, even))
    return where((quarter & 2).equals(0), size, -size)


def _periodic(name: str, x: Lanes, result: Lanes) -> Lanes:
    """Huge angles need π to more places, and are left to the C library."""
    b, usual = x.b, result.astype(np.float32)
    before = b.block
    with b.if_then((abs(x) > 1e6).any(), likely=False):
        mended, after = where(abs(x) > 1e6, each_lane(name, x), usual), b.block
    merged = b.phi(usual.value.type)
    merged.add_incoming(usual.value, before)
    merged.add_incoming(mended.value, after)
    return Lanes(b, merged, x.dtype)


def sin(x: Lanes) -> Lanes:
    return _periodic("sin", x, _sine(x, 0))


def cos(x: Lanes) -> Lanes:
    return _periodic("cos", x, _sine(x, 1))


def tan(x: Lanes) -> Lanes:
    return _periodic("tan", x, _sine(x, 0) / _sine(x, 1))


def _angle(x: Lanes) -> Lanes:
    """arctan in double precision. After the angle is halved three times, its series is short."""
    t = where(abs(x) > 1e30, _with_sign_of(x, x.like(1e30)), x)
    for _ in range(3):
        t = t / (1 + t.times_plus(t, 1).intrinsic("sqrt"))
    return t * _polynomial(t * t, [8 * (-1) ** n / (2 * n + 1) for n in range(6)])


def arctan(x: Lanes) -> Lanes:
    return _angle(x.astype(np.float64)).astype(np.float32)


def arcsin(x: Lanes) -> Lanes:
    wide = x.astype(np.float64)
    return _angle(wide / (1 - wide * wide).intrinsic("sqrt")).astype(np.float32)


def arccos(x: Lanes) -> Lanes:
    wide = x.astype(np.float64)
    return (2 * _angle(((1 - wide) / (1 + wide)).intrinsic("sqrt"))).astype(np.float32)
