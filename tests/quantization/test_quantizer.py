"""Quantized models against the float models, as ONNX Runtime runs those."""

from collections import Counter

import numpy as np
import onnx
import pytest

from blobgraph import core, workspace
from blobgraph.errors import Error
from blobgraph.quantization import quantize
from blobgraph.workspace import Predictor
from tests.quantization.models import (
    MODELS,
    convnet,
    convnet_input,
    error_of,
    mlp,
    mlp_input,
    normal,
    onnx_model,
    session,
)


def error_on(quantized, model, feed):
    return error_of(quantized.predictor().run(feed)[0], session(model).run(None, feed)[0])


def in_floats(quantized):
    return {layer.name: layer.why_in_floats for layer in quantized.layers if layer.why_in_floats}


@pytest.mark.parametrize(("name", "layers"), [("mlp", 3), ("convnet", 5), ("transformer", 5)])
def test_a_model_keeps_its_results_here_and_on_onnx_runtimes_integer_kernels(
    name, layers, tmp_path
):
    build, feed = MODELS[name]
    quantized = quantize(build(), map(feed, range(12)))
    assert (len(quantized.layers), in_floats(quantized)) == (layers, {})
    assert {w.dtype.name for w in quantized.weights.values() if w.ndim > 1} == {"int8"}
    exported, unseen = quantized.to_onnx(), feed(99, rows=5)
    (want,), (got,) = session(build()).run(None, unseen), quantized.predictor().run(unseen)
    assert 0 < error_of(got, want) < 0.05
    assert 0.3 < quantized.error / error_of(got, want) < 3
    (theirs,) = session(exported, tmp_path / "run.onnx").run(None, unseen)
    assert error_of(theirs, got) < 0.02
    assert error_of(Predictor(exported).run(unseen)[0], got) < 0.005
    kinds = Counter(node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node)
    assert not (kinds["Conv"] or kinds["Gemm"] or kinds["BatchNormalization"])
    assert kinds["MatMul"] + kinds["FusedMatMul"] == 2 * (name == "transformer")


def caffe2_model(order):
    """It overwrites its blobs, its input among them."""
    net, axes = core.Net("nets"), (0, 2, 3, 1) if order == "NHWC" else (0, 1, 2, 3)
    net.Scale("data", "data", scale=0.5)
    net.Conv(["data", "w1"], "x", kernel=3, order=order)
    net.SpatialBN(["x", "g", "b", "b", "g"], "x", is_test=1, order=order)
    net.ConvTranspose([net.Relu("x", "x"), "w2", "b"], "x", kernel=2, stride=2, order=order)
    net.FC([net.Relu("x", "x"), "w3", "b"], "x")
    net.FCTransposed([net.MatMul(["x", "w4"], "x2", trans_b=1), "w4", "b"], "x")
    net.AddExternalOutput("x")
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 8, 2, 2), "w3": (8, 8, 8, 8)}
    weights = {name: normal(1, *shape).transpose(axes) / 5 for name, shape in shapes.items()}
    weights |= {"w4": normal(2, 8, 8), "b": normal(3, 8), "g": 1 + abs(normal(4, 8))}
    return weights, net, normal(5, 40, 3, 6, 6).transpose(axes)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_caffe2s_nets_stay_as_they_are_and_so_does_the_workspace(order, tmp_path):
    weights, net, data = caffe2_model(order)
    workspace.FeedBlob("x", np.arange(3))
    before, copies = str(net.Proto()), {name: w.copy() for name, w in weights.items()}
    quantized = quantize((weights, net), data)
    assert (str(net.Proto()), workspace.Blobs(), workspace.Nets()) == (before, ["x"], [])
    assert all(np.array_equal(weights[name], w) for name, w in copies.items())
    assert [layer.name for layer in quantized.layers] == ["w1", "w2", "w3", "x2", "w4"]
    assert not in_floats(quantized)
    (want,) = Predictor(weights, net).run([data])
    (got,) = Predictor(quantized.init_net, quantized.predict_net).run([data])
    assert 0 < error_of(got, want) < 0.04
    (theirs,) = session(quantized.to_onnx(), tmp_path / "run.onnx").run(None, {"data": data})
    assert error_of(theirs, got) < 0.02
    kinds = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert not {"Conv", "Gemm"}.intersection(kinds), kinds


def test_the_report_blames_the_layer_that_does_harm_and_that_stays_in_floats():
    """It takes small differences of large numbers."""
    w = np.float32(np.eye(24, 32) - np.eye(24, 32, -1))
    w[:, 23:] = 0
    model, data = mlp(w1=w.T), normal(0, 256, 24) + 300 * normal(1, 256, 1)
    quantized = quantize(model, data)
    assert in_floats(quantized) == {"first": "only its weights can be rounded"}
    assert quantized.layers[0].input_error > 0.5 > 0.02 > quantized.layers[1].input_error
    assert error_on(quantized, model, {"x": data}) < 0.03
    forced = quantize(model, data, tolerance=np.inf)
    assert error_on(forced, model, {"x": data}) == pytest.approx(forced.error, rel=0.05)
    assert forced.error == pytest.approx(forced.layers[0].input_error, rel=0.1)


def test_a_residual_sum_reads_floats_if_rounding_harms_only_that():
    model = onnx_model(
        "(float[n, 8, 4, 4] x, float[n, 8, 4, 4] offset) => (float[n, 8, 4, 4] y)",
        "c = Conv(x, w) s = Add(c, x) y = Sub(s, offset)",
        w=normal(0, 8, 8, 1, 1) / 1000,
    )
    offset = 100 * normal(1, 40, 8, 4, 4)
    feed = {"x": offset + normal(2, 40, 8, 4, 4), "offset": offset}
    quantized = quantize(model, feed)
    assert not in_floats(quantized)
    assert error_on(quantized, model, feed) < 0.02
    assert error_on(quantize(model, feed, tolerance=np.inf), model, feed) > 0.3


def test_features_and_channels_of_very_different_sizes_are_evened_out():
    sizes, inner = (np.geomspace(1e-3, 1e3, count, dtype=np.float32) for count in (24, 32))
    w1, w2 = normal(1, 32, 24) / 5 / sizes * inner[:, None], normal(2, 32, 16) / 6 / inner[:, None]
    model = mlp(w1=w1, b1=0 * inner, w2=w2)
    quantized = quantize(model, normal(3, 500, 24) * sizes, tolerance=np.inf)
    assert error_on(quantized, model, {"x": normal(4, 50, 24) * sizes}) < 0.05


def test_the_bias_takes_back_what_rounding_the_weights_adds_on_average():
    w = np.full((200, 4), 0.4, np.float32)  # all round to zero, beside the first
    w[0] = 127
    model = onnx_model("(float[n, 200] x) => (float[n, 4] y)", "y = MatMul(x, w)", w=w)
    data = 1 + normal(0, 64, 200) / 100
    (got,) = quantize(model, data, tolerance=np.inf).predictor().run([data])
    assert abs((got - data @ w).mean()) < 0.1  # and not 80


@pytest.mark.parametrize("groups", [1, 4])
def test_the_errors_of_weights_whose_inputs_go_together_cancel(groups):
    w = normal(0, 8, 4 // groups, 3, 3)
    w -= w.mean((2, 3), keepdims=True)  # it finds edges, and the pictures have few
    signature = "(float[n, 4, 9, 9] x) => (float[n, 8, 7, 7] y)"
    model = onnx_model(signature, f"y = Conv<group = {groups}>(x, w)", w=w)
    data = normal(1, 64, 4, 1, 1) + normal(2, 64, 4, 9, 9) / 20
    scales = abs(w).max((1, 2, 3), keepdims=True) / 127
    nearest = onnx_model(
        signature, f"y = Conv<group = {groups}>(x, w)", w=np.rint(w / scales) * scales
    )
    plain = error_of(*(session(each).run(None, {"x": data})[0] for each in (nearest, model)))
    assert 0 < quantize(model, data, tolerance=np.inf).layers[0].weight_error < plain / 2


def test_an_outlier_among_the_samples_does_not_set_the_ranges():
    data = normal(0, 640, 24)
    data[77, 3] = 1e6
    quantized = quantize(mlp(), data)
    assert not in_floats(quantized)
    assert error_on(quantized, mlp(), mlp_input(1)) < 0.04


def test_a_large_minority_of_the_samples_is_not_taken_for_outliers():
    model = onnx_model("(float[n, 8] x) => (float[n, 8] y)", "y = MatMul(x, w)", w=(8, 8))
    data = normal(0, 320, 8)
    data[:100] *= 20
    assert error_on(quantize(model, data), model, {"x": data}) < 0.03


def test_dead_channels_and_inputs_that_were_always_zero():
    w1, b1, data = normal(1, 32, 24) / 5, normal(2, 32), normal(3, 200, 24)
    w1[:4], w1[4:6], b1[:2], w1[:, 7], data[:, :2] = 0, 1e-30, 0, 0, 0
    model, unseen = mlp(w1=w1, b1=b1), mlp_input(9)
    quantized = quantize(model, data)
    assert not in_floats(quantized)
    assert error_on(quantized, model, unseen) < 0.05
    (theirs,) = session(quantized.to_onnx()).run(None, unseen)
    assert error_of(theirs, quantized.predictor().run(unseen)[0]) < 0.02


def test_a_layer_whose_input_is_always_zero_stays_in_floats():
    model = onnx_model(
        "(float[n, 8] x, float[n, 8] state) => (float[n, 8] y)",
        "a = MatMul(x, w) b = MatMul(state, u) y = Add(a, b)",
        w=(8, 8),
        u=(8, 8),
    )
    quantized = quantize(model, [[normal(0, 99, 8), np.zeros((99, 8))]])
    assert in_floats(quantized) == {"b": "its input is zero in all samples"}
    assert error_on(quantized, model, {"x": normal(1, 9, 8), "state": normal(2, 9, 8)}) < 0.03


def test_layers_are_excluded_by_their_results_their_weights_or_a_pattern():
    quantized = quantize(convnet(), convnet_input(0, rows=8), exclude=["n", "w5", "*wise"])
    assert in_floats(quantized) == dict.fromkeys(
        ["stem", "depthwise", "pointwise", "y"], "it is excluded"
    )
    everything = quantize(convnet(), convnet_input(0), exclude="*")
    assert error_on(everything, convnet(), convnet_input(1)) < 1e-5


def test_errors_are_measured_before_a_choice_and_branches_are_left_alone():
    model = onnx_model(
        "(float[n, 24] x, bool flag) => (float[n, 3] y, int64[n, 3] picks)",
        """
        scores = MatMul(x, w) top, picks = TopK(scores, k) rows = Gather(codes, picks)
        y = If(flag) <
            then_branch = yes () => (float[n, 3] a) { a = MatMul(rows, u) },
            else_branch = no () => (float[n, 3] b) { b = Neg(top) }
        >
        """,
        w=(24, 99),
        codes=(99,),
        u=(3, 3),
        k=np.int64([3]),
    )
    quantized = quantize(model, [mlp_input(0) | {"flag": np.array(True)}])
    assert [(layer.name, layer.why_in_floats) for layer in quantized.layers] == [("scores", "")]
    assert error_on(quantized, model, mlp_input(0) | {"flag": np.array(False)}) < 0.05


def test_an_output_that_only_tells_sizes_is_no_choice_and_a_layer_keeps_its_name():
    net = core.Net("exported")
    net.Relu(net.Conv(["x", "w"], "c", kernel=1), "c")
    net.Conv([net.Concat(["c", "c"], ["both", "sizes"])[0], "u"], "y", kernel=1)
    net.AddExternalOutput("y", "sizes")
    weights = {"w": normal(0, 4, 3, 1, 1), "u": normal(1, 4, 8, 1, 1)}
    first, _ = quantize((weights, net), normal(2, 9, 3, 5, 5)).layers
    weights["u"] = 0 * weights["u"]
    unseen, _ = quantize((weights, net), normal(2, 9, 3, 5, 5)).layers
    assert (first.name, unseen.output_error) == ("c", 0)
    assert first.output_error > 0.001


@pytest.mark.parametrize(
    ("result", "nodes"),
    [
        ("float[n, 8] y", "y = MatMul(x, w)"),
        ("float[n, 8, 1] y", "a = MatMul(x, w) y = Unsqueeze(a, last)"),
        ("bool[n, 8] y", "a = MatMul(x, w) y = Greater(a, zero)"),
        ("uint8[n, 8] y", "a = MatMul(x, w) g = Less(a, zero) n = Not(g) y = Cast<to = 2>(n)"),
    ],
)
def test_an_error_hides_neither_beside_large_outputs_nor_behind_a_comparison(result, nodes):
    """The first output is large, and the others are small differences of large numbers."""
    w, constants = np.eye(8) - np.eye(8, k=1), {"zero": np.float32(0), "last": np.int64([2])}
    model = onnx_model(f"(float[n, 8] x) => ({result})", nodes, w=np.float32(w), **constants)
    data = normal(0, 64, 8) + 300 * normal(1, 64, 1)
    quantized = quantize(model, data)
    (got,), (want,) = quantized.predictor().run([data]), session(model).run(None, {"x": data})
    assert quantized.layers[0].input_error > 0.5
    assert error_of(np.float32(got[:, 1:]), np.float32(want[:, 1:])) < 0.05


def test_a_layer_that_gets_no_rows_from_the_first_sample():
    nodes = "s = ReduceMax<axes = [1], keepdims = 0>(x) g = Greater(s, one) "
    nodes += "c = Compress<axis = 0>(x, g) y = MatMul(c, w)"
    model = onnx_model("(float[n, 8] x) => (float[m, 8] y)", nodes, w=(8, 8), one=np.float32(1))
    data = normal(0, 32, 8)
    data[0] = 0
    assert 0 < error_on(quantize(model, data), model, {"x": data}) < 0.03


def test_an_exported_model_keeps_unused_inputs_and_metadata():
    signature = "(int64[n] unused, float[n, 8] x) => (float[n, 8] y)"
    model = onnx_model(signature, "y = MatMul(x, w)", w=(8, 8))
    model.metadata_props.add(key="classes", value="cat, dog")
    feed = {"unused": np.arange(9), "x": normal(0, 9, 8)}
    exported = quantize(model, feed).to_onnx()
    assert exported.graph.input == model.graph.input
    assert exported.metadata_props == model.metadata_props
    assert error_of(*(session(each).run(None, feed)[0] for each in (exported, model))) < 0.03


def test_shared_weights_are_stored_once():
    nodes = "a = MatMul(x, w) r = Relu(a) y = MatMul(r, w)"
    model = onnx_model("(float[1, 24] x) => (float[1, 24] y)", nodes, w=(24, 24))
    quantized = quantize(model, mlp_input(0))
    assert sum(w.ndim == 2 for w in quantized.weights.values()) == 1
    assert quantized.to_onnx().graph.input == model.graph.input
    assert error_on(quantized, model, mlp_input(1, rows=1)) < 0.05


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], {}, "There are no samples"),
        (np.zeros((9, 24)), {}, "one value throughout"),
        ("x.npy", {}, "must be arrays"),
        (np.zeros((0, 24)), {}, 'Sample 1 .*"x" is empty'),
        ([np.ones((2, 24)), np.full((2, 24), np.nan)], {}, 'Sample 2 .*"x" holds NaN'),
        ([np.ones((9, 24)), np.full((1, 24), np.inf)], {}, 'sample 2, "x" holds NaN or infinity'),
        ([np.ones((1, 24)), np.zeros((1, 23))], {}, r"Sample 2 .*\[1, 23\], .* \[batch, 24\]"),
        (list(normal(0, 9, 24)), {}, r"Sample 1 .*\[24\], .* \[batch, 24\]"),
        ({"arr_0": np.ones((2, 24))}, {}, r"no input .arr_0.; it takes \['x'\]"),
        ([[np.ones((2, 24))] * 2], {}, r"takes \['x'\], but it has 2"),
        (np.ones((2, 24), np.uint8), {}, "is uint8, but the model takes float32"),
        (mlp_input(0), {"exclude": "frist"}, 'No layer is named "frist".*"first"'),
        (mlp_input(0), {"tolerance": np.nan}, "must be positive"),
    ],
)
def test_mistakes(samples, options, message):
    with pytest.raises(Error, match=message):
        quantize(mlp(), samples, **options)


def test_models_that_cannot_be_quantized():
    with pytest.raises(Error, match="quantized already"):
        quantize(quantize(mlp(), mlp_input(0)).to_onnx(), mlp_input(0))
    with pytest.raises(Error, match="nothing to quantize"):
        quantize(onnx_model("(float[n, 24] x) => (float[n, 24] y)", "y = Relu(x)"), mlp_input(0))


def test_a_models_own_noise_is_not_taken_for_error():
    net = core.Net("noisy")
    net.MatMul([net.Add(["x", net.GaussianFill("x", "noise")]), "w"], "y")
    quantized = quantize(({"w": normal(0, 24, 24)}, net), mlp_input(0))
    assert not in_floats(quantized)
    assert 0 < quantized.error < 0.03


def test_an_error_names_the_users_sample_and_not_a_piece_of_it():
    weights, net, data = caffe2_model("NCHW")
    with pytest.raises(Error, match="does not run on sample 2"):
        quantize((weights, net), [data, data[:, :2]])
