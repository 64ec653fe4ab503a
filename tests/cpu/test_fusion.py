"""What the passes spare: passes over memory, copies, and work on weights."""

import gc
import weakref

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.cpu.codegen.loops import generate
from blobgraph.compiler.explain import explain_segment
from blobgraph.ops import Spec
from blobgraph.workspace import Workspace
from tests.cpu.compare import compare_net, widened, workspaces
from tests.cpu.formulas import operator_for, temporary_operators
from tests.support import assert_close, random


def steps_of(net, feeds, keep):
    """Check the results, and name the steps of each run."""
    compare_net(net, feeds, keep)
    ws, _ = workspaces(feeds)
    ws.CreateNet(net, keep=keep)
    facts = explain_segment(ws.created_net(net).segment_at(0).compiled)
    return [step for op in facts.operators for step in op.steps if "prepacking" not in step]


def test_a_norm_that_is_spelt_out_is_one_kernel():
    net = core.Net("spelt")
    centred = net.Sub(["x", net.ReduceMean("x", 1, axes=[2])])
    spread = net.Sqrt(net.ReduceMean(net.Sqr(centred), 1, axes=[2]))
    net.Gelu(net.Mul([net.Div([centred, spread]), "scale"]), "y")
    assert len(steps_of(net, {"x": random(3, 5, 37), "scale": random(37)}, ["y"])) == 1


@pytest.mark.parametrize("group", [1, 20])
@pytest.mark.parametrize("keep", [["y"], ["c", "y"]])
def test_any_map_is_the_epilogue_of_a_convolution(group, keep):
    net = core.Net("gated")
    swished = net.Swish(net.Conv(["x", "w"], "c", kernel=3, pad=1, group=group, stride=2))
    net.Mul([net.PRelu([swished, "slope"]), "gate"], "y")
    feeds = {"x": random(1, 20, 25, 23), "w": random(20, 20 // group, 3, 3), "slope": random(20)}
    steps = steps_of(net, feeds | {"gate": random(1, 20, 1, 1)}, keep)
    assert steps[0] == "transpose_each" and steps[1].startswith("convolve, then generated")
    assert len(steps) == 2


def test_an_epilogue_does_not_overwrite_what_its_product_still_reads():
    net = core.Net("residual")
    hidden = net.Tanh("x")
    net.Relu(net.Mul([net.FC([hidden, "w", "b"], "c"), hidden]), "y")
    feeds = {"x": random(9, 300), "w": random(300, 300) / 17, "b": random(300)}
    assert len(steps_of(net, feeds, ["c", "y"])) == 2


def test_reshaping_and_transposing_channels_move_nothing():
    net = core.Net("views")
    pixels = net.Transpose(net.Conv(["x", "w"], kernel=1), axes=[0, 2, 3, 1])
    net.FC([net.Reshape(pixels, 2, shape=[-1, 8])[0], "v", "b"], "y")
    feeds = {"x": random(2, 1, 5, 6), "w": random(8, 1, 1, 1), "v": random(3, 8), "b": random(3)}
    assert steps_of(net, feeds, ["y"]) == ["convolve", "convolve"]


def test_a_growing_concatenation_copies_each_part_once():
    net, whole = core.Net("dense"), "x"
    for size in (4, 6, 8):
        whole, _ = net.Concat([whole, net.FC([net.Tanh(whole), f"w{size}", "b"])], 2)
    net.Sigmoid(whole, "y")
    feeds = {"x": random(5, 4), "b": random(2)} | {f"w{n}": random(2, n) for n in (4, 6, 8)}
    ws, _ = workspaces(feeds)
    steps_of(net, feeds, ["y"])
    ws.CreateNet(net, keep=["y"])
    facts = explain_segment(ws.created_net(net).segment_at(0).compiled)
    assert sorted(s.nbytes for s in facts.storages if s.blob and s.nbytes > 5 * 8 * 4) == [200, 200]
    assert sum(s.nbytes == 5 * 6 * 4 for s in facts.storages) == 1  # its Tanh, and not itself


def test_what_follows_from_weights_is_computed_when_they_change():
    net = core.Net("normed")
    unit = net.Div(["w", net.ReduceL2("w", 1, axes=[1])])
    net.FC([net.Tanh("x"), net.Scale(unit, scale=3.0), "b"], "y")
    feeds = {"x": random(5, 4), "w": random(7, 4), "b": random(7)}
    assert steps_of(net, feeds, ["y"]) == ["generated(tanh)", "convolve"]
    tuned, plain = workspaces(feeds)
    tuned.CreateNet(net, keep=["y"])
    for seed in range(3):
        tuned.FeedBlob("w", w := random(7, 4, seed=seed))
        plain.FeedBlob("w", widened(w))
        tuned.RunNet(net)
        plain.RunNetOnce(net)
        assert_close(tuned.FetchBlob("y"), plain.FetchBlob("y"), 2e-5)


@pytest.mark.parametrize(("axis", "copies"), [(1, 0), (2, 2)])
@pytest.mark.parametrize("side", [7, 24])
def test_convolutions_write_into_a_concatenation_of_channels(axis, copies, side):
    net = core.Net("branches")
    parts = [net.Relu(net.Conv(["x", f"w{k}"], kernel=k, pad=k // 2)) for k in (1, 3)]
    net.MaxPool(net.Concat(parts, 2, axis=axis)[0], "y", kernel=2)
    feeds = {f"w{k}": random(70, 64, k, k) / 8 for k in (1, 3)}
    feeds["x"] = random(2, 64, side, side)
    feeds["x"][0, 0, 3, 3] = 1e4  # whose tiles are done again
    assert steps_of(net, feeds, ["y"]).count("generated(copy)") == copies


def test_workspaces_that_share_weights_do_not_share_what_follows_from_their_own_blobs():
    parent, waiting = Workspace(), []
    parent.FeedBlob("w", w := random(4, 3))
    parent.FeedBlob("x", x := random(5, 4))

    def let_another_run(x):  # as a thread might, at any time
        while waiting:
            waiting.pop().RunNet(net)
        return x

    with temporary_operators():
        net = core.Net("modulated")
        late = getattr(net, operator_for(let_another_run, [Spec.of(x)], is_pure=False))("x")
        net.MatMul([late, net.Mul(["w", "style"])], "y")
        children = {style: parent.child() for style in (2, 3)}
        for style, child in children.items():
            child.FeedBlob("style", np.float32([style]))
            child.CreateNet(net, keep=["y"])
        waiting.append(children[3])
        children[2].RunNet(net)
    for style, child in children.items():
        assert_close(child.FetchBlob("y"), x @ w * style, 2e-5)


def test_weights_do_not_hold_on_to_what_follows_from_a_blob_that_is_gone():
    ws, net = Workspace(), core.Net("positions")
    net.MatMul(["x", net.Add(["w", "data"])], "y")
    for name, array in {"x": random(5, 4), "w": random(4, 1), "data": random(4, 3)}.items():
        ws.FeedBlob(name, array)
    ws.CreateNet(net, keep=["y"])
    (first,) = (
        weakref.ref(w._result) for w in ws.created_net(net).segment_at(0)._prepacked.values()
    )
    ws.FeedBlob("data", random(4, 6))
    ws.RunNet(net)
    gc.collect()
    is_gone = first() is None  # showing it would read past its fence
    assert is_gone


def test_a_sweep_over_a_folded_argument_does_not_keep_every_result():
    ws, _ = workspaces({"x": (x := random(5, 4)), "w": (w := random(4, 3))})
    for scale in range(1, 20):
        net = core.Net("scaled")
        net.MatMul(["x", net.Scale("w", "v", scale=float(scale))], "y")
        ws.CreateNet(net, keep=["y"])
        ws.RunNet(net)
        assert_close(ws.FetchBlob("y"), x @ w * scale, 2e-5)
    count = len(ws.blob("w").tensor.prepacked)
    assert count == 8


def test_a_long_formula_for_each_column_needs_little_stack():
    net, feeds = core.Net("columns"), {"x": random(50, 1100)}
    gate = net.ReduceMean("x", axes=[0])
    for _ in range(7):
        gate = net.Softsign(net.Gelu(gate))
    net.Mul(["x", gate], "y")
    ws, _ = workspaces(feeds)
    ws.CreateNet(net, keep=["y"])
    program = ws.created_net(net).segment_at(0).compiled.builder.steps[0].kernel._program
    assert program.is_columnar and len(program.instructions) > 50
    assert generate(program, block_slot=None).count("alloca") < 10
    compare_net(net, feeds, ["y"])
