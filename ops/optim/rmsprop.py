"""RMSProp, which divides each gradient by a running mean of its size."""

import numpy as np

from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import Spec
from blobgraph.ops.common import expect_shape, expect_size


class RmsProp(Operator):
    """velocity = momentum * velocity + lr * gradient / sqrt(mean_square + epsilon).

    `mean_square` is first moved towards the squared gradient, by 1 - `decay`. The step, which
    equals the new velocity, is left for another operator to apply.
    """

    outputs = "step new_mean_square new_velocity"
    keeps_shape = True
    decay: float = 0.9
    momentum: float = 0.0
    epsilon: float = 1e-5

    def infer(self, gradient: Spec, mean_square: Spec, velocity: Spec, lr: Spec) -> Specs:
        expect_size("The learning rate", lr, 1)
        expect_size("The gradient", gradient, velocity.size)
        expect_shape("The mean square", mean_square, velocity.shape)
        return gradient, mean_square, velocity

    def run(self, gradient: Floats, mean_square: Floats, velocity: Floats, lr: Reals) -> Arrays:
        slope = gradient.reshape(velocity.shape)
        mean_square = mean_square + (1 - self.decay) * (slope * slope - mean_square)
        step = self.momentum * velocity + lr.item() * slope / np.sqrt(mean_square + self.epsilon)
        return step.reshape(gradient.shape), mean_square, step
