"""The overlap of rotated boxes."""

from collections.abc import Iterator

from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.regions import Region, as_polygon

Polygon = list[complex]
"""Its corners, each x + iy."""


def _polygon(region: Region) -> Polygon:
    corners = [complex(x, y) for x, y in as_polygon(region)]
    return corners if _area(corners) >= 0 else corners[::-1]


def _edges(polygon: Polygon) -> Iterator[tuple[complex, complex]]:
    return zip(polygon, polygon[1:] + polygon[:1])


def _cross(a: complex, b: complex) -> float:
    return (a.conjugate() * b).imag


def _area(polygon: Polygon) -> float:
    return sum(_cross(a, b) for a, b in _edges(polygon)) / 2


def _within(polygon: Polygon, convex: Polygon) -> Polygon:
    """Sutherland and Hodgman's way: cut off what lies beyond each edge in turn."""
    for start, end in _edges(convex):
        kept = []
        for a, b in _edges(polygon):
            depth_a, depth_b = _cross(end - start, a - start), _cross(end - start, b - start)
            if depth_a >= 0:
                kept.append(a)
            if depth_a * depth_b < 0:
                kept.append(a + (b - a) * depth_a / (depth_a - depth_b))
        polygon = kept
    return polygon


def region_overlap(truth: Region, convex: Region, frame_size: tuple[int, int]) -> float:
    """The intersection over the union of what the frame shows of two regions."""
    frame, whole = _polygon(Box(0, 0, *frame_size)), _polygon(convex)
    if not _area(whole) > 0:
        return 0.0
    first, second = _within(_polygon(truth), frame), _within(whole, frame)
    shared = _area(_within(first, whole))
    return min(shared / (_area(first) + _area(second) - shared), 1) if shared > 1e-9 else 0.0
