"""Rounding a layer's weights to int8, so that its outputs change as little as can be.

Inputs that go together, such as neighbouring pixels, let one weight make up for another's error. So
the weights are rounded in turn, and each passes its error on to the rest (Frantar et al., 2023).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.graph.spec import FLOAT32, Array
from blobgraph.quantization.layers import Layer

_LARGEST_WEIGHT = 127  # in steps; -128 would make the rounding lopsided
_LARGEST_BIAS = 2**24  # in steps of the sums, which float32 still counts exactly
_MOST_TERMS = 768  # in a sum whose errors are passed on; the work grows with their cube
_ROWS_PER_TERM, _LEAST_ROWS_PER_TERM = 16, 4  # with fewer, inputs go together by chance
_DAMPING = 0.001


class Rounded(NamedTuple):
    """A layer's parameters for 8 bits."""

    steps: Array
    """The weights in int8."""
    scales: Array
    bias: Array
    bias_scales: Array
    """Those of the sums, for each output. The bias is stored in such steps."""


class Moments:
    """The mean products of the inputs in a layer's sums, from some of the sums for each sample."""

    def __init__(self, layer: Layer, samples: int) -> None:
        groups, _, inputs, cells = layer.w.shape
        self._layer, self._rng, self._terms = layer, np.random.default_rng(0), inputs * cells
        self._each = -(-max(_ROWS_PER_TERM * self._terms, 1024) // samples)
        self._sums, self._rows = np.zeros((groups, self._terms, self._terms)), 0

    @staticmethod
    def suit(layer: Layer) -> bool:
        return layer.sums_alike and layer.w[0, 0].size <= _MOST_TERMS

    def add(self, x: Array) -> None:
        cells: Sequence[Array] = self._layer.cells_of(x)
        rows = self._rng.permutation(cells[0][..., 0].size)[: self._each]
        places = np.unravel_index(rows, cells[0].shape[:-1])
        terms = np.stack([cell[places] for cell in cells], -1, dtype=np.float64)
        by_group = terms.reshape(len(rows), len(self._sums), self._terms).swapaxes(0, 1)
        self._sums += by_group.swapaxes(1, 2) @ by_group
        self._rows += len(rows)

    def shares(self) -> Array | None:
        """As [groups, terms, terms]: how much of each term's error each later one takes back."""
        if self._rows < _LEAST_ROWS_PER_TERM * self._terms:
            return None
        level = np.einsum("gii->g", self._sums)[:, None, None] / self._terms
        damped = self._sums / np.where(level, level, 1) + _DAMPING * np.eye(self._terms)
        upper = np.linalg.cholesky(np.linalg.inv(damped)).swapaxes(1, 2)
        return np.asarray(upper / np.einsum("gii->gi", upper)[..., None], FLOAT32)


def rounded(
    layer: Layer, x_scale: float = 1, means: Array | None = None, moments: Moments | None = None
) -> Rounded:
    """Given the inputs' `means`, the bias takes back what is left of the error on average."""
    w, bias = layer.w, layer.bias
    scales = abs(w).max((2, 3), keepdims=True) / _LARGEST_WEIGHT
    for_bias = abs(bias).reshape(scales.shape) / (_LARGEST_BIAS * x_scale)
    scales = np.maximum(scales, for_bias).clip(min=1e-20).astype(FLOAT32)
    shares = moments.shares() if moments else None
    steps = np.rint(w / scales) if shares is None else _rounded_in_turn(w / scales, shares)
    if means is not None and layer.sums_alike:
        errors = (steps * scales - w).sum(3) * means.reshape(len(w), 1, -1)
        bias = (bias - errors.sum(2).ravel()).astype(FLOAT32)
    return Rounded(steps.astype(np.int8), scales.ravel(), bias, scales.ravel() * x_scale)


def _rounded_in_turn(w: Array, shares: Array) -> Array:
    steps = w.reshape(*w.shape[:2], -1).swapaxes(1, 2).copy()  # [groups, terms, outputs]
    errors = np.zeros_like(steps)
    for at in range(steps.shape[1]):
        wanted = steps[:, at] - (shares[:, None, :at, at] @ errors[:, :at])[:, 0]
        steps[:, at] = np.rint(wanted).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
        errors[:, at] = wanted - steps[:, at]
    return steps.swapaxes(1, 2).reshape(w.shape)
