"""Operators made from NumPy functions, so that a test can have any formula compiled."""

import itertools
from contextlib import contextmanager
from unittest import mock

import numpy as np

from blobgraph import core
from blobgraph.graph.operator import OPERATORS
from blobgraph.ops import Array, Operator, Spec
from blobgraph.workspace import Workspace
from tests.cpu.compare import kernels_of

_numbers = itertools.count()


@contextmanager
def temporary_operators():
    """They are forgotten afterwards, and are traced although they call a closure."""
    with (
        mock.patch.dict(OPERATORS),
        mock.patch("blobgraph.compiler.expressions.tracing.check_purity"),
    ):
        yield


def results_of(function, *arrays):
    with np.errstate(all="ignore"):
        returned = function(*(array.copy() for array in arrays))
    return [np.asarray(r) for r in (returned if isinstance(returned, tuple | list) else [returned])]


def operator_for(function, specs, is_pure=True):
    """The name of a new operator, which gives results of these specs."""

    def run(self, *inputs: Array):
        return function(*inputs)

    members = {"outputs": "y*", "is_pure": is_pure, "infer": lambda self, *_: specs, "run": run}
    return type(f"Formula{next(_numbers)}", (Operator,), members).__name__


def compiled(function, *arrays, specs=None):
    """The function's results from the engine, and whether they came from a generated kernel."""
    specs = specs or [Spec.of(result) for result in results_of(function, *arrays)]
    inputs, outputs = [f"x{i}" for i in range(len(arrays))], [f"y{i}" for i in range(len(specs))]
    ws, net = Workspace(), core.Net("formula")
    for name, array in zip(inputs, arrays):
        ws.FeedBlob(name, array)
    with temporary_operators():
        getattr(net, operator_for(function, specs))(inputs, outputs)
        ws.CreateNet(net)
        is_generated = kernels_of(ws, net) == ["cpu generated"]
        ws.RunNet(net)
    return ws.FetchBlobs(outputs), is_generated


def generated(function, *arrays, specs=None):
    results, is_generated = compiled(function, *arrays, specs=specs)
    assert is_generated
    return results
