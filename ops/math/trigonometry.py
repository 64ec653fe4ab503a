"""Circular and hyperbolic functions, and the error function."""

import math

import numpy as np

from blobgraph.autograd import via
from blobgraph.compiler.expressions.functions import erf
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Result
from blobgraph.ops.common import Elementwise


class Sin(Elementwise):
    """The sine."""

    def run(self, x: Floats) -> Result:
        return np.sin(x)

    gradient = via("SinGradient", "x dy -> dx")


class SinGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy * np.cos(x)


class Cos(Elementwise):
    """The cosine."""

    def run(self, x: Floats) -> Result:
        return np.cos(x)

    gradient = via("CosGradient", "x dy -> dx")


class CosGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return -dy * np.sin(x)


class Tan(Elementwise):
    """The tangent."""

    def run(self, x: Floats) -> Result:
        return np.tan(x)

    gradient = via("TanGradient", "x dy -> dx")


class TanGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy / np.cos(x) ** 2


class Asin(Elementwise):
    """The inverse sine."""

    def run(self, x: Floats) -> Result:
        return np.arcsin(x)

    gradient = via("AsinGradient", "x dy -> dx")


class AsinGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy / np.sqrt(1 - x * x)


class Acos(Elementwise):
    """The inverse cosine."""

    def run(self, x: Floats) -> Result:
        return np.arccos(x)

    gradient = via("AcosGradient", "x dy -> dx")


class AcosGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return -dy / np.sqrt(1 - x * x)


class Atan(Elementwise):
    """The inverse tangent."""

    def run(self, x: Floats) -> Result:
        return np.arctan(x)

    gradient = via("AtanGradient", "x dy -> dx")


class AtanGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy / (1 + x * x)


class Sinh(Elementwise):
    """The hyperbolic sine."""

    def run(self, x: Floats) -> Result:
        return np.sinh(x)

    gradient = via("SinhGradient", "dy x -> dx")


class SinhGradient(Elementwise):
    def run(self, dy: Floats, x: Floats) -> Result:
        return dy * np.cosh(x)


class Cosh(Elementwise):
    """The hyperbolic cosine."""

    def run(self, x: Floats) -> Result:
        return np.cosh(x)

    gradient = via("CoshGradient", "dy x -> dx")


class CoshGradient(Elementwise):
    def run(self, dy: Floats, x: Floats) -> Result:
        return dy * np.sinh(x)


class Erf(Elementwise):
    """The error function."""

    def run(self, x: Floats) -> Result:
        return erf(x)

    gradient = via("ErfGradient", "x dy -> dx")


class ErfGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy * np.exp(-x * x) * (2 / math.sqrt(math.pi))


class Asinh(Elementwise):
    """The inverse of the hyperbolic sine."""

    def run(self, x: Floats) -> Result:
        return np.arcsinh(x)

    gradient = via("AsinhGradient", "y dy -> dx")


class AsinhGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return dy / np.cosh(y)


class Acosh(Elementwise):
    """The inverse of the hyperbolic cosine."""

    def run(self, x: Floats) -> Result:
        return np.arccosh(x)

    gradient = via("AcoshGradient", "y dy -> dx")


class AcoshGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return dy / np.sinh(y)


class Atanh(Elementwise):
    """The inverse of the hyperbolic tangent."""

    def run(self, x: Floats) -> Result:
        return (np.log1p(x) - np.log1p(-x)) / 2

    gradient = via("AtanhGradient", "x dy -> dx")


class AtanhGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy / (1 - x * x)
