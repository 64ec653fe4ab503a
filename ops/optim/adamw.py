"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Spec
from blobgraph.ops.common import expect_size
from blobgraph.ops.optim.adaptive import check_dense


class AdamW(Operator):
    """parameter += lr * (first / (sqrt(second) + epsilon) + weight_decay * parameter).

    The moments are running means of the gradient and of its square, and the formula takes them
    corrected for their start at 0. `iteration` is this step's number; any below 1 counts as 1.
    Without `decay_vectors`, a parameter of fewer than two dimensions does not decay.
    """

    outputs = "new_parameter new_first new_second"
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.01
    decay_vectors: bool = True
    keeps_shape = True

    def infer(
        self, parameter: Spec, first: Spec, second: Spec, gradient: Spec, lr: Spec, iteration: Spec
    ) -> Specs:
        check_dense(parameter, gradient, lr, first, second)
        expect_size("The iteration counter", iteration, 1)
        for name, beta in (("beta1", self.beta1), ("beta2", self.beta2)):
            require(0 <= beta < 1, f"{name}={beta:g} must be at least 0 and less than 1.")
        for name, value in (("epsilon", self.epsilon), ("weight_decay", self.weight_decay)):
            require(value >= 0, f"{name}={value:g} must not be negative.")
        return parameter, first, second

    def run(
        self,
        parameter: Floats,
        first: Floats,
        second: Floats,
        gradient: Floats,
        lr: Reals,
        iteration: Indices,
    ) -> Arrays:
        gradient, dtype = gradient.reshape(parameter.shape), parameter.dtype
        first = self.beta1 * first + (1 - self.beta1) * gradient
        second = self.beta2 * second + (1 - self.beta2) * (gradient * gradient)
        # In float32, 1 - beta ** count would lose most of its digits in the first steps.
        count = np.maximum(iteration.reshape(()).astype(np.float64), 1)
        first_scale, second_scale = (
            (1 / (1 - np.power(beta, count))).astype(dtype) for beta in (self.beta1, self.beta2)
        )
        step = first * first_scale / (np.sqrt(second * second_scale) + self.epsilon)
        if self.decay_vectors or parameter.ndim > 1:
            step = step + self.weight_decay * parameter
        return parameter + lr.reshape(()).astype(dtype) * step, first, second
