"""Absolute values and signs."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Result
from blobgraph.ops.common import Elementwise


class Abs(Elementwise):
    """|x|."""

    def run(self, x: Numbers) -> Result:
        return np.abs(x)

    gradient = via("AbsGradient", "x dy -> dx")


class AbsGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy * np.sign(x)


class Sign(Elementwise):
    """-1, 0 or 1, as x is negative, zero or positive."""

    def run(self, x: Numbers) -> Result:
        return np.sign(x)
