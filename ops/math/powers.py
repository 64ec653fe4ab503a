"""Powers, roots and logarithms."""

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import Elementwise, expect_shape
from blobgraph.ops.math.broadcasting import Broadcasting


class Pow(Broadcasting):
    """x to the power of the argument `exponent`, or of a second input.

    That input has x's shape, or with `broadcast=1` lines up with x's dimensions from `axis`.
    """

    keeps_shape = True
    exponent: float | None = None

    def infer(self, x: Spec, power: Spec | None = None) -> Spec:
        require(
            (self.exponent is None) != (power is None),
            "Give the exponent either as the argument `exponent` or as a second input.",
        )
        if power is not None:
            self.aligned_shape(x, power)
            if not self.broadcast or self.input_names[1] in self.output_names:
                expect_shape("Without broadcast=1, or in place, the exponent", power, x.shape)
        return x

    def run(self, x: Floats, power: Floats | None = None) -> Result:
        return x ** (self.exponent if power is None else self.aligned(x, power))

    def gradient(self, g: Backward) -> None:
        if self.exponent is None:
            self._gradient_of_base(g)
            self._gradient_of_power(g)
            return
        lowered, product = (g.temporary(f"{self.input_names[0]}_grad") for _ in range(2))
        g.add("Pow", [g.input(0)], [lowered], inherit=False, exponent=self.exponent - 1)
        g.add("Mul", [lowered, g.output_gradient()], [product], inherit=False)
        g.add("Scale", [product], [g.input_gradient(0)], inherit=False, scale=self.exponent)

    def _alignment(self) -> dict[str, int | str]:
        return {"axis": self.axis, "axis_str": self.axis_str, "order": self.order}

    def _gradient_of_base(self, g: Backward) -> None:
        """power · x ^ (power - 1) · dy"""
        x, power, dy = g.look_up("x power dy")
        ones, one_less = (g.temporary(f"{self.input_names[1]}_grad") for _ in range(2))
        lowered, product = (g.temporary(f"{self.input_names[0]}_grad") for _ in range(2))
        aligning = {"broadcast": 1, **self._alignment()} if self.broadcast else {}
        g.add("ConstantFill", [power], [ones], inherit=False, value=1.0)
        g.add("Sub", [power, ones], [one_less], inherit=False)
        g.add("Pow", [x, one_less], [lowered], inherit=False, **aligning)
        g.add("Mul", [lowered, dy], [product], inherit=False)
        g.add("Mul", [product, power], [g.input_gradient(0)], inherit=False, **aligning)

    def _gradient_of_power(self, g: Backward) -> None:
        """log(x) · y · dy, summed over what the power was repeated along"""
        x, power, y, dy, dpower = g.look_up("x power y dy dpower")
        name = f"{self.input_names[1]}_grad_autogen_pre_red"
        logarithm, slope, terms = (g.temporary(name) for _ in range(3))
        g.add("Log", [x], [logarithm], inherit=False)
        g.add("Mul", [logarithm, y], [slope], inherit=False)
        g.add("Mul", [slope, dy], [terms if self.broadcast else dpower], inherit=False)
        if self.broadcast:
            g.add("SumReduceLike", [terms, power], [dpower], inherit=False, **self._alignment())


class Sqrt(Elementwise):
    """The square root."""

    def run(self, x: Floats) -> Result:
        return np.sqrt(x)

    def gradient(self, g: Backward) -> None:
        half = g.temporary(f"{self.input_names[0]}_grad")
        g.add("Scale", [g.output_gradient()], [half], inherit=False, scale=0.5)
        g.add("Div", [half, g.output()], [g.input_gradient(0)], inherit=False)


class Rsqrt(Elementwise):
    """1 / sqrt(x)."""

    def run(self, x: Floats) -> Result:
        return 1 / np.sqrt(x)

    gradient = via("RsqrtGradient", "dy y -> dx")


class RsqrtGradient(Elementwise):
    def run(self, dy: Floats, y: Floats) -> Result:
        return dy * y * y * y / -2


class Cube(Elementwise):
    """x cubed."""

    def run(self, x: Numbers) -> Result:
        return x * x * x

    gradient = via("CubeGradient", "dy x -> dx")


class CubeGradient(Elementwise):
    def run(self, dy: Numbers, x: Numbers) -> Result:
        return 3 * dy * x * x


class Cbrt(Elementwise):
    """The cube root."""

    def run(self, x: Floats) -> Result:
        return np.cbrt(x)

    gradient = via("CbrtGradient", "dy y -> dx")


class CbrtGradient(Elementwise):
    def run(self, dy: Floats, y: Floats) -> Result:
        return dy / (3 * y * y)


class Reciprocal(Elementwise):
    """1 / x."""

    def run(self, x: Floats) -> Result:
        return 1 / x

    gradient = via("ReciprocalGradient", "y dy -> dx")


class ReciprocalGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return -dy * y * y


class Exp(Elementwise):
    """e to the power of x."""

    def run(self, x: Floats) -> Result:
        return np.exp(x)

    gradient = via("Mul", "y dy -> dx")


class Log(Elementwise):
    """The natural logarithm."""

    def run(self, x: Floats) -> Result:
        return np.log(x)

    gradient = via("Div", "dy x -> dx")


class Log1p(Elementwise):
    """log(1 + x), accurate also where x is tiny."""

    def run(self, x: Floats) -> Result:
        return np.log1p(x)

    gradient = via("Log1pGradient", "x dy -> dx")


class Log1pGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy / (1 + x)


class _Odds(Elementwise):
    eps: float = 1e-6

    def infer(self, *inputs: Spec) -> Spec:
        require(0 < self.eps < 0.5, f"eps={self.eps} must lie between 0 and 0.5.")
        return super().infer(*inputs)


class Logit(_Odds):
    """log(x / (1 - x)), after x is limited to the range from `eps` to 1 - `eps`."""

    def run(self, x: Floats) -> Result:
        x = np.clip(x, self.eps, 1 - self.eps)
        return np.log(x / (1 - x))

    gradient = via("LogitGradient", "x dy -> dx")


class LogitGradient(_Odds):
    def run(self, x: Floats, dy: Floats) -> Result:
        return np.where((x < self.eps) | (x > 1 - self.eps), 0, dy / (x * (1 - x)))


class Expm1(Elementwise):
    """exp(x) - 1, which stays precise near zero."""

    def run(self, x: Floats) -> Result:
        return np.expm1(x)

    gradient = via("Expm1Gradient", "x dy -> dx")


class Expm1Gradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy * np.exp(x)
