"""Fused attention and its gradient against the separate operators in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.table import launch_now
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.vectors import load_some, store_some
from blobgraph.ops.cpu.math.transcendentals import exp
from tests.cpu.compare import compare_net, workspaces
from tests.cpu.test_matrix_products import as_view, matrices, steps_of
from tests.support import random

FUSED = ["cpu attention", "cpu attention_gradient"]
SCALINGS = {
    "none": lambda net, s: s,
    "Scale": lambda net, s: net.Scale(s, "scaled", scale=0.3),
    "Mul": lambda net, s: net.Mul([s, "number"], "scaled"),
    "Mul first": lambda net, s: net.Mul(["number", s], "scaled"),
    "Div": lambda net, s: net.Div([s, "number"], "scaled"),
}
sides = st.sampled_from([1, 2, 7, 16, 33, 70])
scalings = st.sampled_from(list(SCALINGS))


def attend(net, scaling="Scale", terms=(), trans_k=True, axis=-1, **arguments):
    """Add attention from q, k and v to y. Among the `terms` of the Add, None is the scores."""
    scores = SCALINGS[scaling](net, net.BatchMatMul(["q", "k"], "s", trans_b=trans_k, **arguments))
    if terms:
        scores = net.Add([term or scores for term in terms], "masked")
    return net.BatchMatMul([net.Softmax(scores, "p", axis=axis), "v"], "y", **arguments)


def inputs(queries=5, keys=19, depth=4, width=3, batch=(2, 3)):
    shapes = {"q": (queries, depth), "k": (keys, depth), "v": (keys, width), "dy": (queries, width)}
    feeds = {name: random(*batch, *shapes[name], seed=seed) for seed, name in enumerate(shapes)}
    return feeds | {"number": np.float32([0.7])}


@settings(max_examples=25)
@given(st.data(), sides, sides, sides, sides, scalings, st.booleans())
def test_any_strides_batches_and_masks(data, queries, keys, depth, width, scaling, trans_k):
    net, feeds = core.Net("attention"), {"number": np.float32([1.7])}
    batches = st.sampled_from([(2, 3), (2, 3), (1, 3), (2, 1)])
    masks = st.sampled_from([(), (keys,), (queries, 1), (queries, keys), (2, 1, queries, keys)])
    sizes = {"q": (queries, depth, False), "k": (depth, keys, trans_k), "v": (keys, width, False)}
    arrays = {name: matrices(data.draw(batches), *sizes[name], ord(name)) for name in sizes}
    arrays["mask"] = random(*data.draw(masks) or (1,))
    for name, array in arrays.items():
        as_view(net, feeds, name, array, data.draw(st.permutations(range(array.ndim))))
    terms = data.draw(st.sampled_from([(), (None, "mask"), ("mask", None)]))
    y = attend(net, scaling, terms, trans_k, broadcast=1)
    net.Transpose(y, "z", axes=data.draw(st.sampled_from([[0, 2, 1, 3], [1, 3, 0, 2]])))
    assert compare_net(net, feeds, keep=["z"])[-1] == "cpu attention"


@settings(max_examples=25)
@given(st.data(), sides, sides.filter(lambda keys: keys > 2), sides, sides, scalings, st.booleans())
def test_gradients(data, queries, keys, depth, width, scaling, trans_k):
    net, feeds = core.Net("attention"), inputs(queries, keys, depth, width)
    feeds["mask"], feeds["q"] = random(queries, keys), feeds["q"] / np.float32(depth**0.5)
    if not trans_k:
        feeds["k"] = feeds["k"].swapaxes(-1, -2)
    terms = data.draw(st.sampled_from([(), (None, "mask"), ("mask", None)]))
    y = attend(net, scaling, terms, trans_k, broadcast=data.draw(st.booleans()))
    gradients = net.AddGradientOperators({y: "dy"})
    wanted = data.draw(st.sampled_from(["qkv", "qkv", "q", "k", "kv"]))
    assert compare_net(net, feeds, keep=["y", *(str(gradients[x]) for x in wanted)]) == FUSED


@pytest.mark.parametrize("trans_k", [False, True])
def test_many_blocks_and_no_room_for_the_scores(trans_k):
    net, feeds = core.Net("long"), inputs(150, 600, 5, 130, batch=(2,))
    if not trans_k:
        feeds["k"] = feeds["k"].swapaxes(-1, -2)
    feeds["mask"] = np.triu(np.full((150, 600), -np.inf, np.float32), 451)
    net.AddGradientOperators({attend(net, terms=(None, "mask"), trans_k=trans_k): "dy"})
    keep = ["y", "q_grad", "k_grad", "v_grad"]
    assert compare_net(net, feeds, keep=keep) == FUSED
    ws, _ = workspaces(feeds)
    ws.CreateNet(net, keep=keep)
    explanation = str(ws.ExplainNet(net))
    assert "float32[2, 150, 600]" not in explanation
    assert (explanation.count("fused into 4"), explanation.count("fused into 5")) == (4, 6)


@pytest.mark.parametrize("name", ["q", "k", "v", "mask", "dy"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_nans_and_infinities_spread_as_in_the_separate_operators(name, special):
    net, feeds = core.Net("special"), inputs()
    feeds["mask"] = np.triu(np.full((2, 3, 5, 19), -np.inf, np.float32), 9)
    feeds["mask"][0, 1, 3] = -np.inf
    feeds[name][1, 2, 4, 1] = special
    net.AddGradientOperators({attend(net, terms=(None, "mask")): "dy"})
    assert compare_net(net, feeds, keep=["y", "q_grad", "k_grad", "v_grad"]) == FUSED


def test_heads_are_split_and_joined_without_copies():
    """The values are computed after the scores, so their gradient is read before the others."""
    net, feeds = core.Net("heads"), {name: random(2, 9, 24, seed=ord(name)) for name in "abcd"}

    def heads(x, name):
        split, _ = net.Reshape(x, [f"{x}_split", f"{x}_shape"], shape=[2, 9, 3, 8])
        return net.Transpose(split, name, axes=[0, 2, 1, 3])

    p = net.Softmax(
        net.BatchMatMul([heads("a", "q"), heads("b", "k")], "s", trans_b=1), "p", axis=3
    )
    y = net.Transpose(net.BatchMatMul([p, heads("c", "v")], "y"), "joined", axes=[0, 2, 1, 3])
    net.Reshape(y, ["z", "z_shape"], shape=[2, 9, 24])
    net.AddGradientOperators({"z": "d"})
    keep = ["joined", "a_split_grad", "b_split_grad", "c_split_grad"]
    compare_net(net, feeds, keep=keep)
    assert steps_of(net, feeds, keep) == ["attend", "attend_back"]


def test_an_operand_may_be_overwritten_before_the_second_product():
    net = core.Net("overwritten")
    p = net.Softmax(net.BatchMatMul(["q", "k"], "s", trans_b=1), "s", axis=3)
    net.BatchMatMul([p, net.Scale("k", "k", scale=2.0)], "y")
    assert "cpu attention" in compare_net(net, inputs(), keep=["y", "k"])


def test_a_product_belongs_to_one_attention():
    net = core.Net("chain")
    net.BatchMatMul([net.Softmax(attend(net), "p2", axis=3), "w"], "z")
    kernels = compare_net(net, inputs() | {"w": random(2, 3, 3, 4)}, keep=["z"])
    assert kernels == ["cpu attention", "cpu generated", "cpu batch_mat_mul"]


@pytest.mark.parametrize(
    ("arguments", "changed", "keep"),
    [
        ({}, {}, ["p"]),
        ({}, {}, ["scaled_grad"]),
        ({"axis": 2}, {}, []),
        ({"terms": (None, None)}, {}, []),
        ({"terms": (None, "mask")}, {"mask": random(5, 19)}, ["mask_grad"]),
        ({"scaling": "Mul"}, {}, ["number_grad"]),
        ({"scaling": "Mul"}, {"number": random(19)}, []),
        ({"broadcast": 1}, {"k": random(2, 1, 19, 4)}, ["k_grad"]),
    ],
)
def test_what_the_kernels_do_not_compute_is_left_apart(arguments, changed, keep):
    net = core.Net("apart")
    net.AddGradientOperators({attend(net, **arguments): "dy"})
    assert not {*FUSED} & {*compare_net(net, inputs() | changed, keep=["y", "q_grad", *keep])}


@kernel
def _exp(task: Task, x: F32, y: F32, count: int) -> None:
    for i in range(0, count, WIDTH):
        store_some(y + i, exp(load_some(x + i, count - i)), count - i)


def test_exp_over_its_whole_range():
    x = np.float32([*np.linspace(-87.3, 88.72, 9999), 88.73, 1e30, np.inf, -1e30, -np.inf, np.nan])
    y = np.empty_like(x)
    launch_now(_exp, 1, x, y, x.size)
    np.testing.assert_allclose(y[:-6], np.exp(x[:-6].astype(float)), rtol=3e-7)
    np.testing.assert_array_equal(y[-6:], [np.inf] * 3 + [0, 0, np.nan])
