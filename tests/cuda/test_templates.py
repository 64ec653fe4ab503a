"""The operators that work by index, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core, optimizer, workspace
from blobgraph.model_helper import ModelHelper
from blobgraph.runtime.current import current
from tests import indexed_cases
from tests.cuda.layouts import kernels_launched
from tests.cuda.support import CPU, GPU, given
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.mark.parametrize("family", indexed_cases.FAMILIES)
@given(seed=st.integers(0, 10**6))
def test_results(family, seed):
    for case in family(indexed_cases.Lookup(seed)):
        case.check(GPU, "cuda")


def test_many_indices_give_the_same_bits_again():
    """The stand-in runs a kernel's threads forwards and backwards in turn."""
    for case in indexed_cases.long_cases():
        np.testing.assert_equal(case.check(GPU, "cuda"), case.check(GPU, "cuda"))


def test_bad_input_changes_nothing():
    indexed_cases.check_refusals(GPU)


def test_one_hot():
    indexed_cases.check_one_hot(GPU, "cuda")


def trained_table(device, name, is_bag):
    workspace.ResetWorkspace()
    with core.DeviceScope(device):
        model = ModelHelper("embedding")
        table = model.param_init_net.GivenTensorFill([], "table", values=random(9, 4), shape=[9, 4])
        model.AddParameter(table)
        workspace.FeedBlob("ids", np.int32([3, 1, 3, 8, 3]))
        workspace.FeedBlob("lengths", np.int32([2, 0, 3]))
        inputs = [table, "ids", "lengths"]
        rows = model.net.SparseLengthsSum(inputs) if is_bag else model.net.Gather(inputs[:2])
        model.AddGradientOperators([model.AveragedLoss(model.Sqr(rows), "loss")])
        getattr(optimizer, f"build_{name}")(model, 0.1)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 3)
    return model.net, workspace.FetchBlob(table)


@pytest.mark.parametrize(("name", "is_bag"), [("sgd", False), ("adagrad", True), ("adam", False)])
def test_a_table_trains_without_leaving_the_gpu(name, is_bag):
    _, want = trained_table(CPU, name, is_bag)
    net, got = trained_table(GPU, name, is_bag)
    assert_close(got, want)
    workspace.RunNet(net)
    assert "update_rows" in kernels_launched(current(), net)
