"""Tensors as functions of named indices, each a letter, as in `einsum`."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from blobgraph.backends.interface import Buffer

Sizes: TypeAlias = Mapping[str, int]


class Place(NamedTuple):
    """An offset in elements, and the coordinates in an image that go with it."""

    offset: int = 0
    y: int = 0
    x: int = 0

    def moved(self, step: "Place", times: int) -> "Place":
        return Place(*(here + by * times for here, by in zip(self, step)))


class View(NamedTuple):
    """An element lies at the origin, moved by each index's step. Outside the image it is zero."""

    buffer: Buffer | None
    steps: Mapping[str, Place]
    origin: Place = Place()
    height: int = 1
    width: int = 1

    @classmethod
    def dense(cls, buffer: Buffer | None, indices: str, sizes: Sizes) -> "View":
        """A contiguous tensor whose dimensions are these indices."""
        steps, stride = {}, 1
        for index in reversed(indices):
            steps[index] = Place(stride)
            stride *= sizes[index]
        return cls(buffer, steps)

    def padded(self, y: str, x: str, sizes: Sizes) -> "View":
        """The same, but zero wherever one of these two indices is out of its range."""
        steps = {**self.steps, y: self.steps[y]._replace(y=1), x: self.steps[x]._replace(x=1)}
        return self._replace(steps=steps, height=sizes[y], width=sizes[x])

    def where(self, index: str, start: int, factors: Mapping[str, int]) -> "View":
        """Replace `index` by `start` plus a weighted sum of new indices."""
        steps = dict(self.steps)
        step = steps.pop(index)
        steps |= {new: Place().moved(step, factor) for new, factor in factors.items()}
        return self._replace(steps=steps, origin=self.origin.moved(step, start))

    def stays_inside(self, sizes: Sizes) -> bool:
        """Whether no element lies outside the image."""
        for axis, limit in ((1, self.height), (2, self.width)):
            reaches = [step[axis] * (sizes[index] - 1) for index, step in self.steps.items()]
            back, on = (sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
            if not -back <= self.origin[axis] < limit - on:
                return False
        return True

    def stride(self, index: str) -> int:
        return abs(self.steps.get(index, Place()).offset)
