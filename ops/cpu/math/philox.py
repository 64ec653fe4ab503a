"""Philox-4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".

Each number follows from a key and its own place, so it does not matter which thread draws it.
"""

from typing import Any

from llvmlite import ir

from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import INT32, INT64
from blobgraph.backends.cpu.vectors import INTEGERS, VECTOR, emit_splat, emit_store

DRAWN = 4 * WIDTH
"""Each lane has a counter, which gives four numbers."""

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_WIDE = ir.VectorType(INT64, WIDTH)


def _emit_words(b: Any, key: Any, counters: Any) -> list[Any]:
    """A word is the low half of a wide lane, since that is what processors multiply in full."""

    def high(lanes: Any) -> Any:
        return b.lshr(lanes, _WIDE(32))

    def times(word: Any, multiplier: int) -> Any:
        return b.mul(b.and_(word, _WIDE(0xFFFFFFFF)), _WIDE(multiplier))

    x, y, z, w, keys = counters, high(counters), _WIDE(0), _WIDE(0), [key, high(key)]
    for _ in range(_ROUNDS):
        p, q = times(x, _MULTIPLIERS[0]), times(z, _MULTIPLIERS[1])
        x, y, z, w = b.xor(high(q), b.xor(y, keys[0])), q, b.xor(high(p), b.xor(w, keys[1])), p
        keys = [b.add(half, _WIDE(step)) for half, step in zip(keys, _KEY_STEPS)]
    return [b.trunc(word, INTEGERS) for word in (x, y, z, w)]


def _emit_interleaved(b: Any, even: Any, odd: Any) -> Any:
    count = even.type.count
    order = [lane + start for lane in range(count) for start in (0, count)]
    return b.shuffle_vector(even, odd, ir.VectorType(INT32, 2 * count)(order))


def _emit_fractions(b: Any, key: Any, first: Any, target: Any) -> None:
    counters = b.add(emit_splat(b, b.lshr(first, INT64(2))), _WIDE(list(range(WIDTH))))
    x, y, z, w = (
        b.fmul(b.sitofp(b.lshr(word, INTEGERS(8)), VECTOR), VECTOR(2.0**-24))
        for word in _emit_words(b, emit_splat(b, key), counters)
    )
    pairs = _emit_interleaved(b, x, z), _emit_interleaved(b, y, w)
    emit_store(b, target, _emit_interleaved(b, *pairs))


@primitive(_emit_fractions)
def draw_fractions(key: int, first: int, target: F32) -> None:
    """Write `DRAWN` uniform numbers in [0, 1): the key's, from a multiple of four onwards."""
    raise NotImplementedError
