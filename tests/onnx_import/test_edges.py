"""Corners of single nodes, and of models as exporters write them."""

import numpy as np
import pytest

from blobgraph.core import CreateOperator
from blobgraph.errors import Error
from blobgraph.io.onnx import backend, import_onnx
from blobgraph.utils import load_trainable_model
from blobgraph.workspace import Workspace
from tests.onnx_import.support import assert_same, compare, make_model, run_theirs
from tests.support import assert_close, random

ONES, ZEROS = np.ones(2, np.float32), np.zeros(2, np.float32)


def check(nodes, x, opset=20, outputs="y", more="", **weights):
    compare(make_model(nodes, {"x": x}, opset, weights, outputs, more), {"x": x})


def after_backward(nodes, x, dy, **weights):
    model, ws = load_trainable_model(make_model(nodes, {"x": x}, 20, weights)), Workspace()
    model.AddGradientOperators({"y": "dy"})
    ws.RunNetOnce(model.param_init_net)
    ws.FeedBlob("x", x)
    ws.FeedBlob("dy", dy)
    ws.RunNetOnce(model.net)
    return ws


@pytest.mark.parametrize("scale", [0.3, 0.6, 0.7, 0.8, 1.1, 1.2, 1.6, 2.4])
def test_the_nearest_pixel_at_scales_that_floats_round(scale):
    x, scales = random(1, 1, 2, 30), np.float32([1, 1, 1, scale])
    floor = '<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
    check('y = Resize(x, "", scales)', x, scales=scales)
    check(f'y = Resize{floor}(x, "", scales)', x, scales=scales)
    check("y = Resize(x, scales)", x, 10, scales=scales)


@pytest.mark.parametrize(("axis", "shape"), [(-1, (4, 1)), (1, (4,)), (-2, (4, 4))])
def test_layer_norm_with_a_broadcast_scale_and_its_statistics(axis, shape):
    nodes = f"y, mean, factor = LayerNormalization<axis = {axis}>(x, scale)"
    check(nodes, random(2, 4, 4), outputs="y, mean, factor", scale=random(*shape))


def test_layer_norm_far_from_zero():
    x = {"x": random(2, 3, 4) + 10_000}
    model = make_model("y = LayerNormalization<axis = 1>(x, s)", x, 20, {"s": ONES[:1]})
    wide = x["x"].astype(np.float64)
    want = (wide - wide.mean((1, 2), keepdims=True)) / wide.std((1, 2), keepdims=True)
    assert_close(backend.run_model(model, x)[0], want, 1e-3)


def test_prelu_before_onnx_had_a_function_for_it():
    check("y = PRelu(x, slope)", random(2, 3, 4), 9, slope=random(3, 1))


def test_a_sequence_without_steps():
    weights = {"w": random(1, 3, 2), "r": random(1, 3, 1), "h": random(1, 2, 1)}
    nodes = 'all, y = GRU<hidden_size = 1>(x, w, r, "", lengths, h)'
    check(nodes, random(2, 2, 2), lengths=np.int32([0, 2]), **weights)


def test_an_input_that_a_function_lacks_is_left_out_of_its_branches_too():
    function = """<domain: "own", opset_import: ["": 20]> F (x, low, c) => (y) {
        y = If<then_branch = a () => (t) { t = Clip(x, low) },
               else_branch = b () => (e) { e = Neg(x) }>(c) }"""
    check('y = own.F(x, "", c)', random(3), more=function, c=np.array(True))


def test_the_norm_of_zeros_has_no_slope():
    ws = after_backward("a = Mul(x, w) y = ReduceL2(a)", ZEROS, ONES[:1], w=ONES)
    assert ws.FetchBlob("w_grad").tolist() == [0, 0]


def test_the_gradient_of_a_loop_that_only_carries_a_state():
    nodes = """y = Loop<body = g (int64 i, bool c, float[2] s) => (d, o) {
        d = Identity(c) o = Mul(s, w) }>(n, "", x)"""
    ws = after_backward(nodes, np.float32([1, 2]), ONES, w=np.float32([2, 3]), n=np.int64(3))
    assert ws.FetchBlob("w_grad").tolist() == [3 * 2**2, 2 * 3 * 3**2]


@pytest.mark.parametrize("row", [random(3), np.int64([2**60 + 1]), np.array(["a", "bc"], object)])
def test_stacks_of_any_length_in_turn(row):
    nodes = """y = Loop<body = g (int64 i, bool c) => (d, o) {
        d = Identity(c) o = Gather(x, i) }>(n, "")"""
    x = np.stack([row * (at + 1) for at in range(7)])
    prepared = backend.prepare(make_model(nodes, {"x": x, "n": np.int64(0)}))
    counts = [3, 7, 1, 7, 2]
    results = [prepared.run({"x": x, "n": np.array(count)})[0] for count in counts]
    assert [y.tolist() for y in results] == [x[:count].tolist() for count in counts]


def test_a_growing_stack_seldom_moves():
    ws, slices, memories = Workspace(), random(100, 3), []
    ws.FeedBlob("stack", np.zeros(0, np.float32))
    for x in slices:
        ws.FeedBlob("x", x)
        ws.RunOperatorOnce(CreateOperator("AppendSlice", ["stack", "x"], "stack"))
        memories.append(ws.blob("stack").contents().memory)
    np.testing.assert_array_equal(ws.FetchBlob("stack"), slices)
    assert len({*map(id, memories)}) <= 7


@pytest.mark.parametrize(
    ("nodes", "default", "given"),
    [
        ("y = Mul(x, k)", np.float32(2), np.float32(5)),
        ("z = Add(x, k) y = Clip(z, k)", np.float32(0), np.float32(-3)),
        ("y = Gather(x, k)", np.int64(0), np.int64(1)),
        ("same = Identity(k) z = Mul(x, same) y = Add(z, k)", ONES, 3 * ONES),
    ],
)
def test_an_initializer_is_the_default_of_an_input(nodes, default, given):
    x = np.float32([-1, 4])
    prepared = backend.prepare(make_model(nodes, {"x": x, "k": default}, 20, {"k": default}))
    for inputs, k in ({"x": x}, default), ({"x": x, "k": np.asarray(given)}, given):
        want = run_theirs(make_model(nodes, {"x": x}, 20, {"k": k}), inputs)
        assert_same(prepared.run(inputs), want)


def test_untrained_parameters_that_were_stored_once_are_apart_again():
    nodes = """mean = Identity(bias) variance = Identity(scale)
        y = BatchNormalization(x, scale, bias, mean, variance)"""
    ws = after_backward(nodes, random(4, 2) + 5, random(4, 2), scale=ONES, bias=ZEROS)
    assert (ws.FetchBlob("scale").tolist(), ws.FetchBlob("bias").tolist()) == ([1, 1], [0, 0])
    assert ws.FetchBlob("mean").min() > 0.3


def test_statistics_that_are_parameters_too_are_not_overwritten():
    nodes = "y = BatchNormalization(x, scale, bias, bias, scale)"
    with pytest.raises(Error, match="freeze_batch_norm"):
        after_backward(nodes, random(4, 2), random(4, 2), scale=ONES, bias=ZEROS)


@pytest.mark.parametrize("name", ["input", "weight", "between", "output"])
def test_a_name_that_is_not_text(name):
    nodes = "between = Add(input, weight) output = Neg(between)"
    model = make_model(nodes, {"input": ONES}, 20, {"weight": ONES}, "output")
    with pytest.raises(Error, match="damaged"):
        import_onnx(model.SerializeToString().replace(name.encode(), b"\xff" * len(name)))
