"""YellowFin (Zhang and Mitliagkas, 2017), which tunes the rate and the momentum of SGD."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Spec
from blobgraph.ops.common import expect_shape, expect_size


class YellowFin(Operator):
    """moment = mu * moment + lr * gradient, and parameter -= moment. Then `lr` and `mu` are tuned.

    All averages decay by `beta`. `window` has the logarithms of the latest squared norms of the
    gradient. `averages` has those of its norm, its squared norm, the window's least and greatest
    value, and the distance to the optimum. The first step is iteration 1.
    """

    outputs = (
        "new_parameter new_moment new_lr new_mu new_window new_mean new_mean_square new_averages"
    )
    keeps_shape = True
    beta: float = 0.999
    epsilon: float = 1e-6
    curv_win_width: int = 20
    zero_debias: bool = True

    def infer(self, *inputs: Spec) -> Specs:
        parameter, moment, lr, mu, window, mean, mean_square, averages, gradient, iteration = inputs
        require(0 <= self.beta < 1, f"beta={self.beta} must be at least 0 and less than 1.")
        require(self.curv_win_width > 0, "curv_win_width must be positive.")
        for spec in moment, mean, mean_square, gradient:
            expect_shape("The gradient, and each moment,", spec, parameter.shape)
        for spec in lr, mu, iteration:
            expect_size("Each of lr, mu and the iteration", spec, 1)
        expect_shape("The window", window, (self.curv_win_width,))
        expect_shape("The averages", averages, (5,))
        return inputs[:8]

    def run(
        self,
        parameter: Floats,
        moment: Floats,
        lr: Floats,
        mu: Floats,
        window: Floats,
        mean: Floats,
        mean_square: Floats,
        averages: Floats,
        gradient: Floats,
        iteration: Indices,
    ) -> Arrays:
        step = iteration.item()
        require(step > 0, f"The iteration {step} must be positive.")
        moment = mu.item() * moment + lr.item() * gradient
        unbias = 1 / (1 - self.beta**step) if self.zero_debias else 1.0
        mean, mean_square = self.moved(mean, gradient), self.moved(mean_square, gradient**2)
        square = max(np.square(gradient, dtype=np.float64).sum(), self.epsilon)
        window = window.copy()
        window[(step - 1) % len(window)] = np.log(square)
        seen = np.array([np.sqrt(square), square, window[:step].min(), window[:step].max()])
        norms = self.moved(averages[:4], seen)
        distance = self.moved(averages[4], norms[0] / norms[1])
        if step > 1:
            variance = np.sum(mean_square * unbias - np.square(mean * unbias), dtype=np.float64)
            least, greatest = np.maximum(np.exp(norms[2:] * unbias), self.epsilon)
            best = _tuned(distance * unbias, max(variance, self.epsilon), least, greatest)
            lr, mu = self.moved(lr, best[0]), self.moved(mu, best[1])
        state = moment, lr, mu, window, mean, mean_square, np.append(norms, distance)
        return [array.astype(parameter.dtype) for array in (parameter - moment, *state)]

    def moved(self, average: Array, value: Array) -> Array:
        return np.asarray(self.beta * average + (1 - self.beta) * value)


def _tuned(distance: Array, variance: float, least: Array, greatest: Array) -> tuple[Array, Array]:
    """The rate and the momentum that bring a noisy quadratic closest to its optimum in one step."""
    p = (distance * least) ** 2 / (2 * variance)
    w = np.cbrt(-(np.sqrt(p * p + 4 / 27 * p**3) + p) / 2)  # Vieta's substitution for the cubic
    root = np.fmin(w - p / (3 * w) + 1, 1 - 1e-6)
    spread = np.sqrt(greatest / least)
    mu = np.maximum((spread - 1) / (spread + 1), root) ** 2
    return (1 - np.sqrt(mu)) ** 2 / least, mu
