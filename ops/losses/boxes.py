"""Detectron's losses for the regression of boxes."""

from typing import Any

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import Array, Result, Shape, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape, expect_size

LOWEST_PLACE = -1, 0, 0, 0


def place_ends(shape: Shape) -> Shape:
    """What each coordinate of a place in a map of this shape must stay under."""
    images, channels, height, width = shape
    return images, channels - 3, height, width


class ScaledLoss(Operator, abstract=True):
    """A sum of terms, times `scale` and divided by an amount that is at least one."""

    scale: float = 1.0

    def factor(self, amount: Array | int) -> Any:
        return self.scale / np.maximum(amount, 1).item()

    def loss(self, terms: Result, amount: Array | int) -> Result:
        return terms.sum(dtype=np.float64) * self.factor(amount)

    def loss_gradient(self, dy: Array, slopes: Result, amount: Array | int) -> Result:
        return slopes * (dy.item() * self.factor(amount))


class _Huber(ScaledLoss):
    beta: float = 1.0

    def huber(self, errors: Result) -> Result:
        sizes = np.abs(errors)
        return np.where(sizes < self.beta, sizes * sizes / (2 * self.beta), sizes - self.beta / 2)

    def slopes(self, errors: Result) -> Result:
        return np.clip(errors / self.beta, -1, 1)

    def check_beta(self) -> None:
        require(self.beta > 0, f"beta={self.beta} must be positive.")


class _Weighted(_Huber):
    def check(self, x: Spec, *others: Spec) -> None:
        self.check_beta()
        expect_rank("The predictions", x, 1)
        for name, other in zip(self.input_names[1:], others):
            expect_size(f'"{name}", like the predictions,', other, x.size)

    def errors(self, x: Array, targets: Array, inside: Array) -> Result:
        return inside.ravel() * (x.ravel() - targets.ravel())


class SmoothL1Loss(_Weighted):
    """`scale` times the sum of outside · huber(inside · (x - targets)), divided by the rows of x.

    huber(d) is d² / 2β where |d| < β, and |d| - β / 2 elsewhere.
    """

    def infer(self, x: Spec, targets: Spec, inside: Spec, outside: Spec) -> Spec:
        self.check(x, targets, inside, outside)
        return x.with_shape()

    def run(self, x: Floats, targets: Floats, inside: Floats, outside: Floats) -> Result:
        return self.loss(outside.ravel() * self.huber(self.errors(x, targets, inside)), len(x))

    gradient = via("SmoothL1LossGradient", "x targets inside outside dy -> dx")


class SmoothL1LossGradient(_Weighted):
    def infer(self, x: Spec, targets: Spec, inside: Spec, outside: Spec, dy: Spec) -> Spec:
        self.check(x, targets, inside, outside)
        expect_size("dy", dy, 1)
        return x

    def run(
        self, x: Floats, targets: Floats, inside: Floats, outside: Floats, dy: Floats
    ) -> Result:
        slopes = outside.ravel() * inside.ravel() * self.slopes(self.errors(x, targets, inside))
        return self.loss_gradient(dy, slopes.reshape(x.shape), len(x))


class _Selecting(_Huber):
    def check(self, x: Spec, targets: Spec, places: Spec, count: Spec) -> None:
        self.check_beta()
        expect_rank("The predictions", x, 4, 4)
        expect_shape("The places", places, (places.size // 4, 4) if places.size else places.shape)
        expect_size("The targets, four for each place,", targets, places.size)
        expect_size("The count", count, 1)

    def selection(self, x: Array, targets: Array, places: Array) -> tuple[tuple[Array, ...], Array]:
        """The index of each place's four channels, and their targets, without the padding."""
        require((places == np.floor(places)).all(), "The places must be whole numbers.")
        columns = places.reshape(-1, 4).T
        roles = "image", "first channel", "row", "column"
        for role, column, end, lowest in zip(roles, columns, place_ends(x.shape), LOWEST_PLACE):
            check_indices(f"The {role}", column, end, lowest)
        counts = columns[0] >= 0
        image, channel, row, column = columns[:, counts].astype(np.intp)[..., None]
        return (image, channel + np.arange(4), row, column), targets.reshape(-1, 4)[counts]


class SelectSmoothL1Loss(_Selecting):
    """SmoothL1Loss at some places of a map, without weights, and divided by max(count, 1).

    Each place is a row (image, channel, y, x), and stands for that channel and the next three.
    A row whose image is -1 is padding, and does not count.
    """

    def infer(self, x: Spec, targets: Spec, places: Spec, count: Spec) -> Spec:
        self.check(x, targets, places, count)
        return x.with_shape()

    def run(self, x: Floats, targets: Floats, places: Reals, count: Reals) -> Result:
        at, wanted = self.selection(x, targets, places)
        return self.loss(self.huber(x[at] - wanted), count)

    gradient = via("SelectSmoothL1LossGradient", "x targets places count dy -> dx")


class SelectSmoothL1LossGradient(_Selecting):
    def infer(self, x: Spec, targets: Spec, places: Spec, count: Spec, dy: Spec) -> Spec:
        self.check(x, targets, places, count)
        expect_size("dy", dy, 1)
        return x

    def run(self, x: Floats, targets: Floats, places: Reals, count: Reals, dy: Floats) -> Result:
        (at, wanted), dx = self.selection(x, targets, places), np.zeros_like(x)
        slopes = self.slopes(x[at] - wanted)
        np.add.at(dx, at, self.loss_gradient(dy, slopes, count))
        return dx
