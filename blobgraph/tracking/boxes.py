"""Boxes. They are continuous, so that a width is x2 - x1."""

import math
from typing import Any, NamedTuple

import numpy as np

from blobgraph.boxes import intersection_over_union
from blobgraph.errors import require
from blobgraph.ops import Array


class Box(NamedTuple):
    """The top left corner, counted from 0, and the size, in pixels."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        """The box with this centre."""
        return cls(float(x - width / 2), float(y - height / 2), float(width), float(height))

    @classmethod
    def of_pixels(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        """From the first and the last column and row that it covers, as a detector gives them."""
        return cls(float(left), float(top), float(right - left + 1), float(bottom - top + 1))

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def is_empty(self) -> bool:
        return not (all(map(math.isfinite, self)) and self.width > 0 and self.height > 0)

    def corners(self) -> Array:
        """As a polygon of four points."""
        right, bottom = self.x + self.width, self.y + self.height
        return np.array([[self.x, self.y], [right, self.y], [right, bottom], [self.x, bottom]])

    def is_within(self, width: int, height: int) -> bool:
        """Whether any of it is in a frame of this size."""
        return not self.is_empty and -self.width < self.x < width and -self.height < self.y < height

    def check_within(self, width: int, height: int) -> None:
        """Refuse a box that cannot be a target in a frame of this size."""
        require(not self.is_empty, f"The box {self} is empty. It must be x,y,width,height.")
        require(
            self.is_within(width, height),
            f"The box {self} lies outside the frame of {width}x{height} pixels.",
        )
        require(
            max(self) > 1,
            f"The box {self} seems to be in fractions of the frame. It must be in pixels.",
        )
        require(
            max(self.width, self.height) <= 4 * max(width, height),
            f"The box {self} is far larger than the frame of {width}x{height} pixels.",
        )

    def __str__(self) -> str:
        return ",".join(f"{round(value, 4):.10g}" for value in self)


def with_context(width: Any, height: Any, amount: float = 0.5) -> Any:
    """The side of the square that has the area of a box with a margin all round."""
    margin = amount * (width + height)
    return np.sqrt((width + margin) * (height + margin))


def overlaps(a: Array, b: Array) -> Array:
    """The intersection over the union of boxes (x, y, w, h) along the last axis; 0 if empty."""
    a, b = (np.concatenate([x[..., :2], x[..., :2] + x[..., 2:]], axis=-1) for x in (a, b))
    return intersection_over_union(a, b, inclusive=False)
