"""Codes for where in a sequence an element lies."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import Result, Spec


class SinusoidPositionEncoding(Operator):
    """`embedding_size` floats for each position (Vaswani et al., 2017).

    The i-th is `amplitude` times the sine, or for odd i the cosine, of
    position / `alpha` ^ (i / `embedding_size`).
    """

    embedding_size: int = 100
    alpha: float = 10000.0
    amplitude: float = 1.0
    gradient = no_gradient

    def infer(self, positions: Spec) -> Spec:
        require(min(self.embedding_size, self.alpha) > 0, "embedding_size and alpha must be > 0.")
        return Spec((*positions.shape, self.embedding_size))

    def run(self, positions: Indices) -> Result:
        at = np.arange(self.embedding_size)
        rates = (self.alpha ** (-at / self.embedding_size)).astype(np.float32)
        angles = positions.astype(np.float32)[..., None] * rates
        return self.amplitude * np.where(at % 2 == 0, np.sin(angles), np.cos(angles))
