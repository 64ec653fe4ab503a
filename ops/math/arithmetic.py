"""Sums, differences, products and quotients."""

from functools import reduce

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.schema import Floats, Numbers, Summands
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import Elementwise, expect_shape, expect_size
from blobgraph.ops.math.broadcasting import Binary, BinaryGradient
from blobgraph.proto.dtypes import is_float


class Add(Binary):
    """a + b, with broadcasting."""

    follows_sizes = True

    def run(self, a: Numbers, b: Numbers) -> Result:
        return a + self.aligned(a, b)

    gradient = via("AddGradient", "dc a.shape b.shape -> da db")


class AddGradient(BinaryGradient):
    def run(self, dc: Numbers, a: Numbers, b: Numbers) -> Arrays:
        return self.summed(dc, dc, a, b)


class Sub(Binary):
    """a - b, with broadcasting."""

    follows_sizes = True

    def run(self, a: Numbers, b: Numbers) -> Result:
        return a - self.aligned(a, b)

    gradient = via("SubGradient", "dc a.shape b.shape -> da db")


class SubGradient(BinaryGradient):
    def run(self, dc: Numbers, a: Numbers, b: Numbers) -> Arrays:
        return self.summed(dc, -dc, a, b)


class Mul(Binary):
    """a * b, with broadcasting."""

    follows_sizes = True

    def run(self, a: Numbers, b: Numbers) -> Result:
        return a * self.aligned(a, b)

    gradient = via("MulGradient", "dc a b -> da db")


class MulGradient(BinaryGradient):
    def run(self, dc: Numbers, a: Numbers, b: Numbers) -> Arrays:
        return self.summed(dc * self.aligned(a, b), dc * a, a, b)


class Div(Binary):
    """a / b, with broadcasting. Quotients of integers are rounded towards zero."""

    def run(self, a: Numbers, b: Numbers) -> Result:
        b = self.aligned(a, b)
        if is_float(a.dtype):
            return a / b
        require(a.size == 0 or b.all(), "Integers cannot be divided by zero.")
        return (a - np.fmod(a, b)) // b

    gradient = via("DivGradient", "dc a.shape b c -> da db")


class DivGradient(BinaryGradient):
    def run(self, dc: Floats, a: Floats, b: Floats, c: Floats) -> Arrays:
        da = dc / self.aligned(a, b)
        return self.summed(da, -da * c, a, b)


class Negative(Elementwise):
    """-x."""

    def run(self, x: Numbers) -> Result:
        return -x

    gradient = via("Negative", "dy -> dx")


class Scale(Elementwise):
    """x times the constant `scale`."""

    scale: float = 1.0

    def run(self, x: Floats) -> Result:
        return x * self.scale

    gradient = via("Scale", "dy -> dx")


class Sqr(Elementwise):
    """x squared."""

    def run(self, x: Numbers) -> Result:
        return x * x

    def gradient(self, g: Backward) -> None:
        half = g.temporary(f"{self.input_names[0]}_half_grad")
        g.add("Mul", [g.output_gradient(), g.input(0)], [half], inherit=False)
        g.add("Scale", [half], [g.input_gradient(0)], inherit=False, scale=2.0)


class Sum(Elementwise):
    """The sum of tensors of one shape."""

    def run(self, x: Summands, *more: Summands) -> Result:
        return reduce(np.add, more, x)

    def gradient(self, g: Backward) -> None:
        for index in range(len(self.input_names)):
            g.pass_on(index, g.output_gradient())


class Mean(Elementwise):
    """The mean of tensors of one shape."""

    def run(self, x: Floats, *more: Floats) -> Result:
        return reduce(np.add, more, x) / (1 + len(more))

    gradient = via("MeanGradient", "dy -> dx dmore")


class MeanGradient(Operator):
    outputs = "dx dmore*"

    def infer(self, dy: Spec) -> list[Spec]:
        return [dy] * len(self.output_names)

    def run(self, dy: Floats) -> Arrays:
        return [dy / len(self.output_names) for _ in self.output_names]


def _check_weighted_terms(terms: tuple[Spec, ...]) -> None:
    require(len(terms) % 2 == 0, "Its inputs must be pairs of a tensor and its weight.")
    for tensor, weight in zip(terms[::2], terms[1::2]):
        expect_shape("Every tensor, like the first,", tensor, terms[0].shape)
        expect_size("Every weight", weight, 1)


class WeightedSum(Operator):
    """x0 * w0 + x1 * w1 + ..., where each weight is a blob of one value.

    The weights have gradients only with `grad_on_w`.
    """

    keeps_shape = True
    grad_on_w: bool = False

    def infer(self, *terms: Spec) -> Spec:
        _check_weighted_terms(terms)
        return terms[0]

    def run(self, x: Floats, weight: Floats, *more: Floats) -> Result:
        terms = (tensor * w.reshape(()) for tensor, w in zip(more[::2], more[1::2]))
        return reduce(np.add, terms, x * weight.reshape(()))

    def gradient(self, g: Backward) -> None:
        every = range(len(self.input_names))
        terms = [g.input(i, shape_only=i % 2 == 0 and not self.grad_on_w) for i in every]
        wanted = [*every[::2], *(every[1::2] if self.grad_on_w else ())]
        gradients = [g.input_gradient(index) for index in wanted]
        g.add("WeightedSumGradient", [g.output_gradient(), *terms], gradients)


class WeightedSumGradient(Operator):
    outputs = "gradients*"

    def infer(self, dy: Spec, *terms: Spec) -> list[Spec]:
        _check_weighted_terms((dy, dy.with_shape(), *terms))
        require(len(self.output_names) <= len(terms), "It has more outputs than terms.")
        return [*terms[::2], *terms[1::2]]

    def run(self, dy: Floats, *terms: Floats) -> Arrays:
        tensors, weights = terms[::2], terms[1::2]
        gradients = [dy * weight.reshape(()) for weight in weights]
        if len(self.output_names) > len(tensors):
            gradients += [np.reshape((dy * x).sum(), w.shape) for x, w in zip(tensors, weights)]
        return gradients
