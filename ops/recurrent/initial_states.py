"""Initial states, which the samples of a batch may share."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank
from blobgraph.ops.math.broadcasting import sum_to


def state_spec(name: str, initial: Shaped, sequence: Shaped) -> Spec:
    """The spec of a state within a step: [1, batch, width]."""
    expect_rank(f'The initial state "{name}"', initial, 1, 3)
    batch, width = sequence.shape[1], initial.shape[-1]
    require(
        initial.shape[:-1] in ((), (1,), (1, 1), (batch,), (1, batch)),
        f'For a batch of {batch}, the initial state "{name}" must have the shape '
        f"[1, {batch}, {width}], [{batch}, {width}] or [{width}], but has {list(initial.shape)}.",
    )
    return Spec((1, batch, width), initial.dtype)


class InitialState(Operator, abstract=True):
    """An initial state, repeated for each sample of the sequence if they all share it."""

    def infer(self, initial: Spec, sequence: Spec) -> Spec:
        return state_spec(self.input_names[0], initial, sequence)

    def run(self, initial: Array, sequence: Array) -> Result:
        return np.broadcast_to(initial, (1, sequence.shape[1], initial.shape[-1]))


class InitialStateGradient(Operator, abstract=True):
    def infer(self, dy: Spec, initial: Spec) -> Spec:
        return initial

    def run(self, dy: Array, initial: Array) -> Result:
        return sum_to(dy, initial.shape)
