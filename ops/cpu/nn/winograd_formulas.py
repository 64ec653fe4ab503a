"""The one-dimensional transforms of Winograd's algorithm, on six points or on four.

Six inputs give four outputs for a filter of three taps, or two for one of five. The points are 0,
±A, ±B and infinity; these values give about a quarter of the rounding error of the usual 1 and 2.
Four inputs give two outputs for three taps, with the points 0, ±1 and infinity. That is for forward
convolutions of small images, whose filters would be too large with six. Results that a filter size
does not have are computed all the same, and left unused.
"""

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.vectors import Vector

A, B = 0.625, 1.5
_AT_ZERO = 1 / (A * A * B * B)  # Lagrange's denominators
_AT_A = 1 / (2 * A * A * (A * A - B * B))
_AT_B = 1 / (2 * B * B * (B * B - A * A))

Four = tuple[Vector, Vector, Vector, Vector]
Five = tuple[Vector, Vector, Vector, Vector, Vector]
Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


@inline
def _mirrored(
    first: Vector, at_a: tuple[Vector, Vector], at_b: tuple[Vector, Vector], last: Vector
) -> Six:
    """A polynomial at all six points, from its even and odd parts at A and B."""
    return first, at_a[0] + at_a[1], at_a[0] - at_a[1], at_b[0] + at_b[1], at_b[0] - at_b[1], last


@inline
def from_inputs(d: Six, points: int) -> Six:
    if points == 4:
        return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1], d[0], d[0]
    at_a = d[4] - (B * B) * d[2], A * (d[3] - (B * B) * d[1])
    at_b = d[4] - (A * A) * d[2], B * (d[3] - (A * A) * d[1])
    first = (A * A * B * B) * d[0] + (d[4] - (A * A + B * B) * d[2])
    return _mirrored(first, at_a, at_b, (A * A * B * B) * d[1] + (d[5] - (A * A + B * B) * d[3]))


@inline
def to_inputs(v: Six) -> Six:
    """The transpose of `from_inputs`."""
    even_a, odd_a, even_b, odd_b = v[1] + v[2], A * (v[1] - v[2]), v[3] + v[4], B * (v[3] - v[4])
    second = (A * A * B * B) * v[5] - ((B * B) * odd_a + (A * A) * odd_b)
    third = -(A * A + B * B) * v[0] - ((B * B) * even_a + (A * A) * even_b)
    fourth = odd_a + odd_b - (A * A + B * B) * v[5]
    return (A * A * B * B) * v[0], second, third, fourth, v[0] + even_a + even_b, v[5]


@inline
def to_outputs(m: Six, taps: int, points: int) -> Four:
    if points == 4:
        return m[0] + m[1] + m[2], m[1] - m[2] + m[3], m[0], m[0]
    even_a, odd_a, even_b, odd_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    first, second = m[0] + even_a + even_b, A * odd_a + B * odd_b
    if taps == 5:
        return first, second + m[5], first, first
    return first, second, (A * A) * even_a + (B * B) * even_b, A**3 * odd_a + (B**3 * odd_b + m[5])


@inline
def from_outputs(d: Four, taps: int) -> Six:
    """The transpose of `to_outputs`."""
    if taps == 5:
        return _mirrored(d[0], (d[0], A * d[1]), (d[0], B * d[1]), d[1])
    at_a = d[0] + (A * A) * d[2], A * d[1] + A**3 * d[3]
    return _mirrored(d[0], at_a, (d[0] + (B * B) * d[2], B * d[1] + B**3 * d[3]), d[3])


@inline
def from_taps(g: Five, taps: int, points: int) -> Six:
    if points == 4:
        even, odd = 0.5 * (g[0] + g[2]), 0.5 * g[1]
        return g[0], even + odd, even - odd, g[2], g[0], g[0]
    even_a, odd_a, even_b, odd_b = g[0] + (A * A) * g[2], g[1], g[0] + (B * B) * g[2], g[1]
    if taps == 5:
        even_a, odd_a = even_a + A**4 * g[4], odd_a + (A * A) * g[3]
        even_b, odd_b = even_b + B**4 * g[4], odd_b + (B * B) * g[3]
    at_a, at_b = (_AT_A * even_a, (_AT_A * A) * odd_a), (_AT_B * even_b, (_AT_B * B) * odd_b)
    return _mirrored(_AT_ZERO * g[0], at_a, at_b, g[4] if taps == 5 else g[2])


@inline
def to_taps(u: Six, taps: int) -> Five:
    """The transpose of `from_taps`."""
    even_a, even_b = _AT_A * (u[1] + u[2]), _AT_B * (u[3] + u[4])
    odd_a, odd_b = (_AT_A * A) * (u[1] - u[2]), (_AT_B * B) * (u[3] - u[4])
    first, third = _AT_ZERO * u[0] + even_a + even_b, (A * A) * even_a + (B * B) * even_b
    if taps == 3:
        return first, odd_a + odd_b, third + u[5], first, first
    last = A**4 * even_a + (B**4 * even_b + u[5])
    return first, odd_a + odd_b, third, (A * A) * odd_a + (B * B) * odd_b, last
