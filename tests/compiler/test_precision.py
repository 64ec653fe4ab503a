"""The `precision` of CreateNet and Predictor: where it rounds, and where it does not."""

import pickle

import numpy as np
import pytest

from blobgraph import brew, core, model_helper, optimizer, rnn_cell
from blobgraph.backends.interface import storages_of
from blobgraph.cli import main
from blobgraph.errors import Error
from blobgraph.workspace import Predictor, Workspace
from tests import rounded_cases
from tests.rounded_cases import BITS, CASES, rounded
from tests.support import assert_close, random

X, W, B = random(6, 8), random(8, 8, seed=1), random(8, seed=2)
each_precision = pytest.mark.parametrize("precision", BITS)


def dense(x, w, b, precision):
    sums = rounded(x, precision) @ rounded(w, precision).T
    return np.float32(sums if precision == "tf32" else rounded(sums, precision)) + b


def created(net, blobs, **options):
    ws = Workspace()
    for name, array in blobs.items():
        ws.FeedBlob(name, array)
    ws.CreateNet(net, **options)
    return ws


def fetched(net, blobs, names, **options):
    ws = created(net, blobs, **options)
    ws.RunNet(net)
    return ws.FetchBlobs(names)


@each_precision
@pytest.mark.parametrize("case", CASES)
def test_products_and_their_gradients_round_as_documented(case, precision):
    explanation = rounded_cases.check(case, precision)
    assert f" in {precision}" in explanation
    assert "NumPy" not in explanation


@pytest.mark.parametrize("case", ["FC", "Conv", "BatchMatMul"])
@pytest.mark.parametrize("scales", [{"dy": 1e-20}, {"dy": 1e20}, {"x": 1e7, "w": 1e-9}], ids=str)
def test_float16_neither_underflows_nor_overflows(case, scales):
    rounded_cases.check(case, "float16", **scales)


@pytest.mark.parametrize("case", sorted(CASES.keys() - {"MatMul"}))  # whose samples are summed
def test_float16_scales_each_sample_by_itself(case):
    rounded_cases.check_uneven_samples(case)


@pytest.mark.parametrize(
    ("kind", "arguments", "shapes", "scaled"),
    [
        ("MatMul", {}, [(3, 4), (4, 5)], "a"),
        ("MatMul", {"axis_a": 2}, [(3, 2, 4), (4, 3)], ""),
        ("BatchMatMul", {}, [(3, 4), (4, 5)], "a"),
        ("BatchMatMul", {"trans_a": 1}, [(3, 4, 4), (3, 4, 4)], "ab"),
        ("BatchMatMul", {"broadcast": 1}, [(3, 4), (3, 4, 3)], "b"),
        ("BatchMatMul", {"broadcast": 1}, [(3, 3, 3, 4), (3, 4, 3)], "a"),
        ("BatchMatMul", {"broadcast": 1}, [(1, 3, 4), (3, 4, 3)], "b"),
        ("BatchMatMul", {"broadcast": 1}, [(3, 3, 4), (4,)], "a"),
        ("BatchMatMul", {"broadcast": 1}, [(3,), (3, 3, 3)], "b"),
    ],
)
def test_the_units_of_float16_follow_the_samples_into_the_result(kind, arguments, shapes, scaled):
    net, blobs = core.Net("uneven"), {}
    getattr(net, kind)(["a", "b"], "y", **arguments)
    for seed, (name, shape) in enumerate(zip("ab", shapes)):
        scales = np.geomspace(1, 1e15 if name in scaled else 30, shape[0], dtype=np.float32)
        blobs[name] = ((1 + abs(random(*shape, seed=seed))).T * scales).T
    (y,), (want,) = (fetched(net, blobs, ["y"], precision=p) for p in ("float16", "float32"))
    np.testing.assert_allclose(y, want, rtol=2e-3)


def test_the_largest_sum_of_float16_is_in_range():
    net = core.Net("aligned")
    net.MatMul(["x", "x"], "y", trans_b=1)
    for level in np.float32(np.geomspace(1, 2, 9)):
        x = np.full((1, 100_000), level)
        (y,) = fetched(net, {"x": x}, ["y"], precision="float16")
        assert_close(y, [[x.size * level**2]], 2e-3)


@each_precision
def test_zeros_infinities_and_nans_stay_in_their_rows(precision):
    net, x = core.Net("special"), X.copy()
    net.FC(["x", "w", "b"], "y")
    x[0, 0], x[1, 0], x[2] = np.nan, np.inf, 0
    (y,) = fetched(net, {"x": x, "w": W, "b": B}, ["y"], precision=precision)
    assert np.isnan(y[0]).all()
    assert np.array_equal(y[1], np.sign(W[:, 0]) * np.inf)
    assert_close(y[2:], dense(x[2:], W, B, precision), 1e-6)
    (y,) = fetched(net, {"x": 0 * X, "w": W, "b": B}, ["y"], precision=precision)
    assert np.array_equal(y, 0 * X + B)


def test_tf32_rounds_to_the_nearest_and_ties_to_even():
    net = core.Net("identity")
    net.MatMul(["x", "one"], "y")
    x = np.float32(np.arange(1 << 14) * 2.0**-13 + 1)[:, None] * np.float32([[1, -1e-30, 1e30]])
    blobs = {"x": x.reshape(-1, 1), "one": np.ones((1, 1), np.float32)}
    assert np.array_equal(
        fetched(net, blobs, ["y"], precision="tf32")[0], rounded(blobs["x"], "tf32")
    )


def small_model():
    model = model_helper.ModelHelper("small")
    x = brew.spatial_bn(model, brew.conv(model, "x", "c1", 3, 8, 3), "n", 8, is_test=False)
    x = model.Relu(x, "r")
    x = model.Relu(model.Sum([brew.conv(model, x, "c2", 8, 8, 3, pad=1), x], "s"), "t")
    x = brew.fc(model, brew.max_pool(model, x, "p", kernel=2, stride=2), "scores", 32, 4)
    return model, model.SoftmaxWithLoss([x, "label"], ["softmax", "loss"])[1]


def trained(precision, steps=1, loss_scale=1.0, keep=None, device=None):
    with core.DeviceScope(device or core.DeviceOption(0)):
        model, loss = small_model()
        model.AddGradientOperators([model.Scale(loss, "scaled", scale=loss_scale)])
        optimizer.build_sgd(model, 0.05 / loss_scale)
        ws = Workspace()
        ws.RunNetOnce(model.param_init_net)
        for seed, name in enumerate(model.params):
            ws.FeedBlob(name, random(*ws.FetchBlob(name).shape, seed=seed) / 4)
        ws.FeedBlob("x", random(8, 3, 6, 6))
        ws.FeedBlob("label", np.arange(8, dtype=np.int32) % 4)
    ws.CreateNet(model.net, keep=keep, precision=precision)
    ws.RunNet(model.net, steps)
    return ws, model.net, ws.FetchBlobs([loss, *model.weights])


@each_precision
def test_keep_changes_no_rounding(precision):
    for got, want in zip(trained(precision, keep=["loss"])[2], trained(precision)[2]):
        assert_close(got, want, 1e-6)


@pytest.mark.parametrize("loss_scale", [2.0**-60, 2.0**60])
def test_float16_trains_alike_with_gradients_of_any_size(loss_scale):
    loss, *weights = trained("float16", 20, loss_scale, ["loss"])[2]
    assert loss < 0.7 * trained("float16", keep=["loss"])[2][0]
    for got, want in zip(weights, trained("float16", 20, keep=["loss"])[2][1:]):
        assert np.array_equal(got, want)
    assert_close(loss, trained("float32", 20, keep=["loss"])[2][0], 2e-2)


@each_precision
def test_weights_are_rounded_again_only_when_they_change(precision):
    net = core.Net("inference")
    net.FC(["x", "w", "b"], "y")
    ws = created(net, {"x": X, "w": W, "b": B}, precision=precision)
    for x, w in (X, W), (X[:4], 1000 * W), (X[:3], W), (X[:5], W):
        ws.FeedBlob("x", x)
        ws.FeedBlob("w", w)
        ws.RunNet(net)
        assert_close(ws.FetchBlob("y"), dense(x, w, B, precision), 1e-6)
    steps = ws.created_net(net).segment_at(0).compiled.builder.steps
    read_in_each_run = {storage.blob for step in steps for storage in storages_of(step)}
    assert read_in_each_run & {"x", "w"} == {"x"}


@each_precision
def test_a_predictor_keeps_its_precision_when_pickled(precision):
    net = core.Net("predict")
    net.AddExternalOutput(net.FC([net.AddExternalInput("x"), "w", "b"], "y"))
    predictor = Predictor({"w": W, "b": B}, net, precision=precision)
    for each in predictor, pickle.loads(pickle.dumps(predictor)):
        assert_close(each.run([X])[0], dense(X, W, B, precision), 1e-6)


@pytest.mark.parametrize("create_workspace", [False, True])
def test_a_plan_keeps_the_precision_that_a_net_was_created_with(create_workspace):
    net = core.Net("planned")
    net.FC(["x", "w", "b"], "y")
    ws = created(net, {"x": X, "w": W, "b": B}, precision="bfloat16")
    ws.RunPlan(core.execution_step("once", net, create_workspace=create_workspace))
    assert_close(ws.FetchBlob("y"), dense(X, W, B, "bfloat16"), 1e-6)
    assert ws.created_net(net).precision == "bfloat16"


def test_an_onnx_model_takes_the_precision(tmp_path, capsys):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        "dense (float[6, 8] x) => (float[6, 8] y) { y = Gemm<transB = 1>(x, w, b) }"
    )
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (W, B), "wb"))
    onnx.save(model, path := tmp_path / "dense.onnx")
    (y,) = Predictor(path, precision="bfloat16").run([X])
    assert_close(y, dense(X, W, B, "bfloat16"), 1e-6)
    assert main(["explain", str(path), "--precision", "tf32"]) == 0
    assert " in tf32" in capsys.readouterr().out


@each_precision
@pytest.mark.parametrize("kind", ["If", "While"])
def test_nested_nets_and_their_gradients_have_the_precision(kind, precision):
    net, inner, test = core.Net("outer"), core.Net("inner"), core.Net("test")
    inner.FC(["y", "w", "b"], "y")
    inner.Add(["round", "one"], "round")
    test.LT(["round", "one"], "go")
    net.Copy("x", "y")
    nets = {"then_net": inner.Proto()}
    if kind == "While":
        nets = {"loop_net": inner.Proto(), "cond_net": test.Proto()}
    getattr(net, kind)(["go", "y", "w", "b", "round", "one"], ["y", "round"], **nets)
    net.AddGradientOperators({"y": "dy"})
    blobs = {"x": X, "w": W, "b": B, "dy": X[::-1], "go": np.array([True])}
    blobs |= {"round": np.int32([0]), "one": np.int32([1])}
    y, dx = fetched(net, blobs, ["y", "x_grad"], precision=precision)
    assert_close(y, dense(X, W, B, precision), 1e-6)
    assert_close(dx, dense(X[::-1], W.T, 0, precision), 1e-6)


def lstm_results(precision, device=None):
    ws, model = Workspace(), model_helper.ModelHelper("lstm")
    with core.DeviceScope(device or core.DeviceOption(0)):
        hidden, *_ = rnn_cell.LSTM(model, "x", "lengths", None, 8, 8, "rnn")
        gradients = model.AddGradientOperators([model.net.SumSqrElements(hidden)])
        ws.RunNetOnce(model.param_init_net)
        for seed, name in enumerate(model.params):
            ws.FeedBlob(name, random(*ws.FetchBlob(name).shape, seed=seed) / 2)
        ws.FeedBlob("x", random(3, 6, 8))
        ws.FeedBlob("lengths", np.full(6, 3, np.int32))
    ws.RunNetOnce(model.net, precision)
    return ws, ws.FetchBlobs([hidden, *(gradients[name] for name in model.params)])


@each_precision
def test_the_steps_of_a_recurrent_net_round_too(precision):
    ws, (hidden, *gradients) = lstm_results(precision)
    inputs, recurrent = (ws.FetchBlobs([f"rnn/{n}_w", f"rnn/{n}_b"]) for n in ("i2h", "gates_t"))
    h, c = (ws.FetchBlob(f"rnn/initial_{name}_state")[None] for name in ("hidden", "cell"))
    for x, got in zip(ws.FetchBlob("x"), hidden):
        *gates, new = np.split(dense(x, *inputs, precision) + dense(h, *recurrent, precision), 4, 1)
        i, f, o = (1 / (1 + np.exp(-gate)) for gate in gates)
        c = f * c + i * np.tanh(new)
        assert_close(got, o * np.tanh(c), 1e-5)
        h = got
    for got, want in zip(gradients, lstm_results("float32")[1][1:]):
        assert_close(got, want, 2.0 ** (3 - BITS[precision]))


def test_other_dtypes_and_other_nets_are_left_alone():
    net, blobs = core.Net("wide"), {"x": X, "w": W, "b": B}
    net.FC(["x", "w", "b"], "y")
    wide = {name: np.float64(array) for name, array in blobs.items()}
    (y,) = fetched(net, wide, ["y"], precision="bfloat16")
    assert_close(y, wide["x"] @ wide["w"].T + B, 1e-12)
    assert_close(fetched(net, blobs, ["y"])[0], y, 1e-6)


@pytest.mark.parametrize("precision", ["bf16", "", 16, np.float16, ["tf32"]], ids=repr)
def test_an_unknown_precision_is_refused(precision):
    net = core.Net("any")
    net.Relu("x", "y")
    with pytest.raises(Error, match="float32, tf32, bfloat16, float16"):
        created(net, {"x": X}, precision=precision)
    with pytest.raises(Error, match="float32, tf32, bfloat16, float16"):
        Predictor({}, net, precision=precision)
