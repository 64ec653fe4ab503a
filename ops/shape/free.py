"""Giving a blob's memory back within a net."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Spec


class Free(Operator):
    """Empties blobs in place, so that later operators can use their memory. Each gets shape [0]."""

    outputs = "freed*"

    def infer(self, *blobs: Spec) -> list[Spec]:
        require(self.output_names == self.input_names, "Its outputs must be its inputs.")
        return [Spec((0,))] * len(blobs)

    def run(self, *blobs: object) -> list[Array]:
        return [np.empty(0, np.float32) for _ in self.output_names]
