"""Jobs that share a launch, and checks that run early."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.cuda.layouts import compare_devices, kernels_launched
from tests.cuda.support import GPU, given
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")

names = st.sampled_from("abcde")
kinds = st.sampled_from(["Sub", "Sum", "Tanh", "Copy", "Transpose", "Softmax", "Swap", "MatMul"])


@given(st.lists(st.tuples(kinds, *[names] * 3), max_size=14), st.none() | st.just(["a"]))
def test_jobs_that_share_a_launch_keep_the_order_of_their_reads_and_writes(operators, keep):
    def build(net):
        for kind, first, second, result in [*operators, ("Sub", "a", "b", "a")]:
            if kind == "Swap":
                halves = net.Split(first, ["left", "right"], axis=1)
                net.Concat(halves[::-1], [result, "sizes"], axis=1)
            else:
                getattr(net, kind)(
                    [first, second][: 1 + (kind in ("Sub", "Sum", "MatMul"))], result
                )

    blobs = {name: random(34, 34, seed=ord(name)) / 8 for name in "abcde"}
    compare_devices(build, blobs, keep, runs=2)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_parts_of_a_concatenation_share_a_launch(axis):
    blobs = {f"x{at}": random(5, 5, seed=at) for at in range(9)}
    launches = compare_devices(
        lambda net: net.Concat([*blobs], ["y", "n"], axis=axis), blobs, ["y"]
    )
    assert launches == ["generated(copy)"]


def test_single_numbers_that_read_one_rate_share_a_launch():
    def build(net):
        for at in range(9):
            net.Scale("rate", f"rate{at}", scale=float(at))

    assert len(compare_devices(build, {"rate": random(1)})) <= 2


def test_work_on_the_weights_of_all_layers_shares_a_launch():
    def build(net):
        for at in range(4):
            net.MatMul(["x", net.Tanh(f"w{at}", f"squashed{at}")], "x")

    blobs = {name: random(4, 4, seed=at) for at, name in enumerate(["x", "w0", "w1", "w2", "w3"])}
    assert compare_devices(build, blobs).count("generated(tanh)") == 1


def test_the_running_statistics_of_all_layers_are_written_back_at_once():
    def build(net):
        for at in range(4):
            outputs = ["x", f"m{at}", f"v{at}", "mean", "spread"]
            net.SpatialBN(["x", "s", "s", f"m{at}", f"v{at}"], outputs, is_test=0)

    statistics = {f"{name}{at}": random(4, seed=at) ** 2 for name in "mv" for at in range(4)}
    blobs = {"x": random(2, 4, 3, 3), "s": random(4), **statistics}
    launches = compare_devices(build, blobs, ["x", *statistics], runs=2)
    assert [name for name in launches if "copy" in name] == ["generated(copy)"]


def test_equal_checks_run_once_and_before_the_work_that_they_do_not_need():
    ws, net, weights = Workspace(), core.Net("clipping"), ["u", "v", "w"]
    with core.DeviceScope(GPU):
        for seed, name in enumerate(["x", *weights]):
            ws.FeedBlob(name, random(4, 4, seed=seed))
        ws.FeedBlob("norm", np.float32([4]))
        ws.FeedBlob("factor", np.float32([2]))
        net.MatMul(["x", "x"], "y")
        for name in weights:
            net.ClipTensorByScaling([name, "norm", "factor"], name, threshold=1.0)
    ws.CreateNet(net)
    ws.RunNet(net)
    check, product, clipping = kernels_launched(ws, net)
    assert ("check" in check, "contract" in product, "check" in clipping) == (True, True, False)
    ws.FeedBlob("factor", np.float32([-2]), GPU)
    with pytest.raises(Error, match="factor must not be negative"):
        ws.RunNet(net)
    for seed, name in enumerate(weights, 1):
        assert_close(ws.FetchBlob(name), random(4, 4, seed=seed) / 2)
