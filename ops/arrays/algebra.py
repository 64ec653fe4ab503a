"""Sums of products by a formula, determinants and Fourier transforms."""

import string

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_rank, expect_shape
from blobgraph.ops.math.broadcasting import sum_to


class _Summing(Operator):
    equation: str

    def subscripts(self, *operands: Shaped) -> tuple[list[str], str, Shape]:
        """A letter for each axis of the operands and of the result, and the result's shape."""
        given, arrow, result = self.equation.replace(" ", "").partition("->")
        terms = given.split(",")
        misfit = Error(f'The equation "{self.equation}" does not fit the inputs.')
        spans = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands)]
        spare = "".join(c for c in string.ascii_letters if c not in self.equation)[: max(spans)]
        if not arrow:
            result = "..." + "".join(
                sorted(c for c in given if c.isalpha() and given.count(c) == 1)
            )
        named = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, spans)]
        result, sizes = result.replace("...", spare), dict[str, int]()
        if len(terms) != len(operands) or [*map(len, named)] != [x.ndim for x in operands]:
            raise misfit
        for term, x in zip(named, operands):
            for letter, size in zip(term, x.shape):
                if sizes.get(letter, 1) == 1:
                    sizes[letter] = size
                if letter not in string.ascii_letters or size not in (sizes[letter], 1):
                    raise misfit
        if not sizes.keys() >= {*result} or len({*result}) < len(result):
            raise misfit
        return named, result, tuple(sizes[letter] for letter in result)


def _einsum(terms: list[str], result: str, *operands: Array) -> Result:
    return np.einsum(f"{','.join(terms)}->{result}", *operands, optimize=True)


class Einsum(_Summing):
    """The sums of products that `equation` describes, as in NumPy."""

    def infer(self, *operands: Spec) -> Spec:
        return operands[0].with_shape(*self.subscripts(*operands)[2])

    def run(self, x: Numbers, *more: Numbers) -> Result:
        return _einsum(*self.subscripts(x, *more)[:2], x, *more)

    gradient = via("EinsumGradient", "dy x more -> dx dmore")


class EinsumGradient(_Summing):
    outputs = "dx dmore*"

    def infer(self, dy: Spec, *operands: Spec) -> Specs:
        require(len(operands) == len(self.output_names), "It has one output for each operand.")
        expect_shape("dy", dy, self.subscripts(*operands)[2])
        return operands

    def run(self, dy: Floats, x: Floats, *more: Floats) -> Arrays:
        operands, gradients = [x, *more], []
        terms, result, _ = self.subscripts(*operands)
        for at, (term, operand) in enumerate(zip(terms, operands)):
            gradients.append(np.zeros_like(operand))
            letters = "".join(dict.fromkeys(term))
            diagonal = np.einsum(f"{term}->{letters}", gradients[-1])  # a view
            factors = [*operands[:at], np.ones_like(operand), *operands[at + 1 :], dy]
            total = sum_to(np.asarray(_einsum([*terms, result], letters, *factors)), diagonal.shape)
            (diagonal if term else gradients[-1])[...] = total
        return gradients


def _batch_of_squares(x: Spec) -> Shape:
    expect_rank("x", x, 2)
    require(x.shape[-1] == x.shape[-2], "The matrices must be square.")
    return x.shape[:-2]


class Determinant(Operator):
    """The determinant of each matrix in the last two axes."""

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(*_batch_of_squares(x))

    def run(self, x: Floats) -> Result:
        return np.linalg.det(x.astype(np.float64))

    gradient = via("DeterminantGradient", "dy x -> dx")


class DeterminantGradient(Operator):
    def infer(self, dy: Spec, x: Spec) -> Spec:
        expect_shape("dy", dy, _batch_of_squares(x))
        return x

    def run(self, dy: Floats, x: Floats) -> Result:
        # Through the singular values, since a matrix need not have an inverse.
        require(np.isfinite(x).all(), "x must be finite.")
        u, values, v = np.linalg.svd(x.astype(np.float64))
        others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
        return (dy * np.linalg.det(u @ v))[..., None, None] * (u * others[..., None, :] @ v)


class FourierTransform(Operator):
    """The discrete Fourier transform along `axis`, or its `inverse`, without any scaling.

    The last axis of x and of the result holds the real and the imaginary part.
    """

    axis: int = -2
    inverse: bool = False

    def infer(self, x: Spec) -> Spec:
        require(x.shape[-1:] == (2,), "The last axis of x must have the size two.")
        axis = checked_axis(self.axis, x.ndim)
        require(axis < x.ndim - 1 and x.shape[axis], f"It cannot transform axis {axis}.")
        return x

    def run(self, x: Floats) -> Result:
        numbers, axis = x[..., 0] + 1j * x[..., 1].astype(np.float64), self.axis % x.ndim
        transform = np.fft.ifft if self.inverse else np.fft.fft
        y = transform(numbers, axis=axis, norm="forward" if self.inverse else "backward")
        return np.stack([y.real, y.imag], -1)

    def gradient(self, g: Backward) -> None:
        g.emit("FourierTransform", "dy -> dx", inverse=not self.inverse)
