"""Winograd's transforms in whole numbers, for the points 0, ±1, ±2 and infinity.

Along one axis, six inputs and three taps give four outputs, each 24 times too large. In two
dimensions that is 576 = 64 * 9 times. Sums wrap around in 32 bits, where 9 has an inverse, so an
output can be recovered exactly if it fits into the 26 bits that the factor 64 leaves.

The transforms are linear. So they work on two int16 at once, if a word holds low + 65536 * high.
"""

from typing import TypeVar

from blobgraph.backends.cpu.integers import Integers, shifted_right
from blobgraph.backends.cpu.jit import inline

LIMIT = 1 << 25
"""Outputs must be less than this in size."""
_NINTH = pow(9, -1, 1 << 32)

Four = tuple[Integers, Integers, Integers, Integers]
Six = tuple[Integers, Integers, Integers, Integers, Integers, Integers]
_Words = TypeVar("_Words", int, Integers)


@inline
def from_inputs(d: Six) -> Six:
    """They grow 10 times at most."""
    even_1, odd_1 = d[4] - d[2] * 4, d[3] - d[1] * 4
    even_2, odd_2 = d[4] - d[2], (d[3] - d[1]) * 2
    first, last = (d[0] - d[2]) * 4 + even_2, d[5] - d[3] - odd_2 * 2
    return first, even_1 + odd_1, even_1 - odd_1, even_2 + odd_2, even_2 - odd_2, last


@inline
def from_taps(g0: int, g1: int, g2: int) -> tuple[int, int, int, int, int, int]:
    """They grow 7 times at most. So that it is no more, `to_outputs` makes up for a factor 4."""
    even_1, even_2 = -g0 - g2, g0 + 4 * g2
    return 6 * g0, even_1 - g1, even_1 + g1, even_2 + 2 * g1, even_2 - 2 * g1, 6 * g2


@inline
def to_outputs(m: Six) -> Four:
    even_1, odd_1, even_2, odd_2 = m[1] + m[2], m[1] - m[2], m[3] + m[4], (m[3] - m[4]) * 2
    last = (odd_1 + odd_2 + m[5]) * 4
    return m[0] + even_1 * 4 + even_2, odd_1 * 4 + odd_2, (even_1 + even_2) * 4, last


@inline
def recovered(output: Integers) -> Integers:
    """Divided by 576."""
    return shifted_right(output * _NINTH, 6)


@inline
def as_pair(word: _Words) -> _Words:
    """Two int16 side by side. A negative low one has borrowed from the high one."""
    return (word + 0x8000) ^ 0x8000
