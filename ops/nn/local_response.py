"""Local response normalization, as in AlexNet."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.nn.windows import Ordered


class _LocalResponse(Ordered):
    keeps_shape = True
    size: int
    alpha: float = 0.0
    beta: float = 0.0
    bias: float = 1.0

    def infer(self, x: Spec, *results: Spec) -> Specs:
        self.split_shape(x)
        require(self.size > 0 and self.size % 2, f"size={self.size} must be positive and odd.")
        for result in results:  # a gradient operator's y and dy
            expect_shape("The result and its gradient", result, x.shape)
        return x, x

    def neighbours_sum(self, x: Array) -> Array:
        """For each channel, the sum over the `size` channels around it."""
        pixels = self.channels_last(x)
        channels = pixels.shape[-1]
        reach = min(self.size // 2, channels)
        padded = np.pad(pixels, [(0, 0)] * (x.ndim - 1) + [(reach, reach)])
        first, *others = (padded[..., at : at + channels] for at in range(2 * reach + 1))
        return self.in_order(sum(others, first))

    def divisor_base(self, x: Array) -> Array:
        return self.bias + self.alpha / self.size * self.neighbours_sum(x * x)


class LRN(_LocalResponse):
    """x / scale ^ `beta`, and that scale: `bias` plus `alpha` times the mean square of the `size`
    channels around each element.
    """

    outputs = "y scale?"

    def run(self, x: Floats) -> Arrays:
        scale = self.divisor_base(x)
        return x * scale**-self.beta, scale

    gradient = via("LRNGradient", "x y dy -> dx")


class LRNGradient(_LocalResponse):
    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        scale, slope = self.divisor_base(x), 2 * self.alpha * self.beta / self.size
        return dy * scale**-self.beta - slope * x * self.neighbours_sum(dy * y / scale)
