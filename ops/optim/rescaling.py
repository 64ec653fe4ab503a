"""Operators that rescale a gradient or a learning rate before an update uses it."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_size
from blobgraph.ops.math.sums import narrowed
from blobgraph.proto.dtypes import widened


def _norm(x: Array) -> Result:
    return np.sqrt(np.square(x, dtype=np.float64).sum())


class Lars(Operator):
    """A layer's own factor for the learning rate (You et al., 2017), from `lr_min` to `lr_max`.

    It is trust / (|gradient| / |parameter| + weight_decay + offset), or 1 for a parameter of zeros.
    """

    outputs = "factor"
    offset: float = 0.5
    lr_min: float = 0.02

    def infer(
        self, parameter: Spec, gradient: Spec, weight_decay: Spec, trust: Spec, lr_max: Spec
    ) -> Spec:
        require(min(self.offset, self.lr_min) >= 0, "offset and lr_min must not be negative.")
        expect_size("The gradient", gradient, parameter.size)
        for name, setting in zip(self.input_names[2:], (weight_decay, trust, lr_max)):
            expect_size(f'"{name}"', setting, 1)
        return Spec((1,), widened(parameter.dtype))

    def run(
        self, parameter: Floats, gradient: Floats, weight_decay: Reals, trust: Reals, lr_max: Reals
    ) -> Result:
        size = _norm(parameter)
        factor = trust.item() / (_norm(gradient) / size + weight_decay.item() + self.offset)
        return np.maximum(np.minimum(np.where(size == 0, 1, factor), lr_max.ravel()), self.lr_min)


class ClipTensorByScaling(Operator):
    """x * limit / norm if `norm` is past the limit, and else x.

    The limit is `threshold`, times `factor` if that is given.
    """

    keeps_shape = True
    threshold: float

    def infer(self, x: Spec, norm: Spec, factor: Spec | None = None) -> Spec:
        require(self.threshold > 0, f"threshold={self.threshold} must be positive.")
        expect_size("The norm", norm, 1)
        expect_size("The threshold's factor", factor, 1)
        return x

    def run(self, x: Floats, norm: Reals, factor: Reals | None = None) -> Result:
        limit = self.threshold * (1 if factor is None else factor.item())
        require(limit >= 0, "The threshold's factor must not be negative.")
        size = norm.reshape(()).astype(np.float64)
        return x * narrowed(np.where(size > limit, limit / size, 1), x)


class LearningRateAdaption(Operator):
    """A rate that has learnt from how well a step agrees with the gradient (Baydin et al., 2018).

    It is lr * (1 - lr_alpha * their cosine); or, without `normalized_lr_adaption`,
    lr - lr_alpha * their dot product.
    """

    outputs = "new_lr"
    lr_alpha: float = 0.01
    normalized_lr_adaption: bool = True

    def infer(self, lr: Spec, gradient: Spec, step: Spec) -> Spec:
        expect_size("The learning rate", lr, 1)
        expect_size("The step", step, gradient.size)
        return lr

    def run(self, lr: Reals, gradient: Floats, step: Floats) -> Result:
        agreement = np.vdot(gradient, step)
        if not self.normalized_lr_adaption:
            return lr - self.lr_alpha * agreement
        sizes = _norm(gradient) * _norm(step)
        return np.where(sizes == 0, lr, lr * (1 - self.lr_alpha * agreement / sizes))
