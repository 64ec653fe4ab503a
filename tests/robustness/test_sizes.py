"""Every operator, in a net that has met other sizes, does just what it does in a new net."""

import random
from dataclasses import replace

import numpy as np
import pytest

from blobgraph.errors import Error
from blobgraph.graph.operator import OPERATORS
from tests.cpu.conftest import fenced_cpu  # noqa: F401  (puts guard zones round every buffer)
from tests.robustness.examples import BUILT_IN, LACKING, N, examples
from tests.robustness.test_operators import folder, surroundings  # noqa: F401
from tests.robustness.uses import stored
from tests.support import HAS_TIME

STEPS = 24 if HAS_TIME else 5


def resized(use, sizes):
    """With these sizes, by the axis, wherever an input has the usual size there."""

    def changed(x):
        for axis, size in sizes.items():
            if x.shape[axis : axis + 1] == (N,):
                x = x.take(range(size), axis, mode="wrap")
        return x

    return replace(use, inputs=tuple(map(changed, use.inputs)))


def outcome(ws, use):
    for index, x in enumerate(use.inputs):
        ws.FeedBlob(f"x{index}", use.as_fed(index, x))
    try:
        ws.RunNet("use")
    except Error as error:
        return [str(error)]
    return [*map(stored, ws.FetchBlobs(use.outputs))]


def created(use):
    ws = use.workspace()
    ws.CreateNet(use.net())
    return ws


def check_changing_sizes(op_type):
    rng = random.Random(op_type)
    for use in (use for use in examples()[op_type][:2] if use.inputs and not use.needs_workspace):
        for axes in (0,), rng.choice([(1,), (2, 3), (0, 2), (0, 1, 2, 3)]):
            ws = created(use)
            for _ in range(STEPS):
                other = resized(use, {axis: rng.choice([1, *range(N, 3 * N)]) for axis in axes})
                pairs = zip(outcome(ws, other), outcome(created(other), other), strict=True)
                for got, want in pairs:
                    np.testing.assert_array_equal(got, want, str(other), strict=True)


PURE = sorted(name for name in {*BUILT_IN} - LACKING if OPERATORS[name].is_pure)


@pytest.mark.parametrize("op_type", PURE)
def test_changing_sizes(op_type):
    check_changing_sizes(op_type)
