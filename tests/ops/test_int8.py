"""Caffe2's Int8 tensors and operators. tests/compat/test_int8.py compares them with Caffe2."""

import copy
import re

import numpy as np
import pytest

from blobgraph import core, workspace
from blobgraph.compiler.steps import PlainCall
from blobgraph.errors import Error
from blobgraph.io import write_weights
from blobgraph.predictor import mobile_exporter
from blobgraph.proto.caffe2_pb2 import BlobProto, TensorProto
from blobgraph.runtime import executor
from blobgraph.workspace import Int8Tensor, Predictor
from tests.int8_nets import WEIGHTS, assert_same, bias, int8, small_net, to, workspace_with
from tests.support import calls_of, random, run_operator, without_tracing

X = int8(2, 4, 4, 4)


def real(x):
    return (x.data.astype(np.float64) - x.zero_point) * x.scale


def layer_cases(seed):
    rng = np.random.default_rng(seed)
    order, group = ("NCHW", "NHWC")[seed % 2], int(rng.choice([1, 2, 4]))

    def image(count, channels, *size, **options):
        shape = (count, channels, *size) if order == "NCHW" else (count, *size, channels)
        return int8(*shape, seed=seed, zero_point=int(rng.integers(256)), **options)

    x, other = image(2, 4, 5, 6), image(2, 4, 5, 6, scale=0.05)
    window = {"order": order, "kernel": 3, "pad": seed % 3, "stride": int(rng.integers(1, 3))}
    b = bias(8, scale=x.scale / 512)
    w = image(8, 4 // group, 3, 3, scale=1 / 512)
    yield "ConvRelu", [x, w, b], {"group": group, **window}
    yield "Conv", [x, w], {"group": group, **window}
    yield "ConvTranspose", [x, image(4, 8, 3, 3, scale=1 / 512), b], window
    w = int8(2, 4, *x.data.shape[1:], scale=1 / 512)
    yield "FC", [x, w, b], {"axis_w": 2}
    yield "FCRelu", [x, int8(8, np.prod(x.data.shape[2:]), scale=1 / 512), b], {"axis": 2}
    yield "SumRelu", [x, other, x], {}
    yield "Mul", [x, other], {}
    yield "Softmax", [x], {"axis": 3}
    yield "MaxPoolRelu", [x], window
    yield "AveragePool", [x], {"count_include_pad": seed % 2, **window}
    yield "ResizeNearest", [x], {"height_scale": 1.7, "order": order}
    yield "Transpose", [x], {}
    yield "Concat", [x, other], {"axis": 1, "add_axis": True}


@pytest.mark.parametrize("seed", range(3))
def test_a_result_is_the_nearest_byte_to_the_float_operators(seed):
    """The second rounding of a product moves it by a small part of a step."""
    for kind, inputs, arguments in layer_cases(seed):
        got = run_operator(f"Int8{kind}", inputs, **arguments, **to(0.0625, 77))
        with without_tracing():
            floats, outputs = [*map(real, inputs)], 1 + (kind == "Concat")
            want = run_operator(kind.removesuffix("Relu"), floats, outputs, **arguments)
        steps = (want[0] if outputs > 1 else want) / 0.0625 + 77
        steps = steps.clip(77 if kind.endswith("Relu") else 0, 255)
        assert got[1:] == (0.0625, 77) and got.data.shape == steps.shape, kind
        assert np.abs(got.data - steps).max() < 0.502, kind


@pytest.mark.parametrize("factor", [0.75, 0.5, 0.25, 0.3, 1 / 64, 0.0123, 3e-6])
def test_sums_are_rounded_as_in_fixed_point(factor):
    near_halves = np.rint(np.arange(-130.5, 130) / factor).astype(np.int64)
    sums = (near_halves[:, None] + np.arange(-2, 3)).ravel()
    mantissa, exponent = np.frexp(np.float32(factor))
    high = (sums * int(mantissa * 2**31) + 2**30) >> 31
    want = np.sign(high) * ((np.abs(high) + 2**-exponent // 2) >> -exponent) + 128
    x, w = (Int8Tensor(np.zeros((n, 1), np.uint8), s, 0) for n, s in [(1, 1), (len(sums), factor)])
    got = run_operator("Int8FC", [x, w, Int8Tensor(np.int32(sums), 1, 0)], **to(1.0, 128))
    np.testing.assert_array_equal(got.data[0], want.clip(0, 255))


def test_a_huge_bias_does_not_wrap_around():
    ones, largest = Int8Tensor(np.uint8([[255]]), 1, 0), Int8Tensor(np.int32([2**31 - 1]), 1, 0)
    assert run_operator("Int8FC", [ones, ones, largest], **to(2.0**24, 0)).data == 128


@pytest.mark.parametrize("kind", ["Int8FC", "Int8Conv"])
def test_sums_beyond_int32_are_exact(kind):
    x = Int8Tensor(np.full((2, 1024, 7, 7), 255, np.uint8), 1, 0)
    x.data[1, 512:] = 0
    want = [round(255**2 * 49 * channels / 2**24) for channels in (1024, 512, 512, 512)]
    got = run_operator(kind, [x, x, Int8Tensor(np.int32([0, 0]), 1, 0)], **to(2.0**24, 0))
    assert got.data.ravel().tolist() == want


def test_a_net_runs_without_numpy_and_says_what_it_fused():
    ws, net = workspace_with({**WEIGHTS, "data": random(2, 4, 6, 6)}), small_net()
    ws.CreateNet(net, keep=["map", "probs"])
    segment = ws.created_net(net).segment_at(0)
    assert segment.length == len(net.Proto().op)
    assert not any(isinstance(step, PlainCall) for step in segment.compiled.builder.steps)
    assert re.search(r"Int8Sum .* fused into", text := str(ws.ExplainNet(net)))
    assert "not needed" not in text


def test_new_sizes_are_served_without_compiling(monkeypatch):
    predictor = Predictor(WEIGHTS, small_net())
    for size in (2, 4, 8, 10), (3, 4, 10, 12):
        predictor.run([random(*size)])
    compilations = calls_of(monkeypatch, executor, "CompiledSegment")
    data = random(4, 4, 12, 14)
    results = predictor.run([data])
    assert not compilations
    for got, want in zip(results, Predictor(WEIGHTS, small_net()).run([data])):
        np.testing.assert_array_equal(got, want)
    assert [y.shape for y in predictor.run([data[:0]])] == [(0, 12, 14, 16), (0, 5)]


def test_a_created_net_follows_a_new_scale_and_changes_one_in_place():
    ws, net = workspace_with({"x": X}), core.Net("net")
    net.Int8Dequantize("x", "before")
    net.Int8Add(["x", "x"], "x", **to(0.25, 120))
    ws.CreateNet(net)
    for x in X, X._replace(scale=0.125), int8(3, 2, zero_point=7), X:
        ws.FeedBlob("x", x)
        ws.RunNet(net)
        np.testing.assert_array_equal(ws.FetchBlob("before"), real(x))
        want = np.uint8((np.rint(8 * real(x)) + 120).clip(0, 255))
        assert_same(ws.FetchBlob("x"), Int8Tensor(want, 0.25, 120))
    ws.FeedBlob("x", X.data)
    with pytest.raises(Error, match='"x" must hold an Int8 tensor'):
        ws.RunNet(net)


def test_a_predictor_does_not_take_a_bare_tensor_for_three_inputs():
    with pytest.raises(Error, match="takes a list of arrays"):
        Predictor(WEIGHTS, small_net()).run(X)


def test_a_loop_carries_an_int8_tensor():
    body, net = core.Net("body"), core.Net("net")
    body.Int8Add(["x", "one"], "x", **to(0.5, 3))
    body.LT([body.Int8Dequantize("x", "floats"), "limit"], "again")
    net.While(["again", "x", "one", "limit"], ["again", "x", "floats"], loop_net=body.Proto())
    start, one = Int8Tensor(np.uint8([3]), 0.5, 3), Int8Tensor(np.uint8([8]), 0.125, 0)
    ws = workspace_with({"x": start, "one": one, "limit": np.float32([9]), "again": [True]})
    ws.RunNetOnce(net)
    assert_same(ws.FetchBlob("x"), Int8Tensor(np.uint8([21]), 0.5, 3))


def test_fetching_gives_a_copy_with_the_scale():
    workspace.FeedBlob("x", X)
    workspace.FetchBlob("x").data[:] = 0
    assert_same(workspace.FetchInt8Blob("x"), X)
    np.testing.assert_array_equal(workspace.FetchInt8BlobRealVal("x"), np.float32(real(X)))
    assert workspace.GetBlobSizeBytes("x") == 128
    assert "uint8 (scale 0.03125, zero point 120)" in repr(workspace.blobs)
    workspace.FeedBlob("x", X.data)
    with pytest.raises(Error, match='"x" holds no Int8 tensor'):
        workspace.FetchInt8Blob("x")


def test_shapes_are_inferred_from_shapes_alone():
    shapes = {name: w.data.shape for name, w in WEIGHTS.items()} | {"data": (2, 4, 6, 6)}
    inferred, _ = workspace.InferShapesAndTypes([small_net()], shapes)
    assert (inferred["joined"], inferred["probs"]) == ([2, 6, 6, 16], [2, 5])


def test_files_exports_and_copies_keep_the_scales(tmp_path):
    ws, loaded, net = workspace_with(WEIGHTS), workspace.Workspace(), small_net()
    file = {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": True}
    ws.RunOperatorOnce(core.CreateOperator("Save", list(WEIGHTS), [], **file))
    loaded.RunOperatorOnce(core.CreateOperator("Load", [], [], load_all=True, **file))
    predictor = copy.deepcopy(Predictor(*mobile_exporter.Export(loaded, net, WEIGHTS)))
    for got, want in zip(predictor.run([random(1, 4, 4, 4)], list(WEIGHTS)), WEIGHTS.values()):
        assert_same(got, want)
    with pytest.raises(Error, match='"conv_w" is an Int8 tensor'):
        write_weights(WEIGHTS, tmp_path / "weights.npz")


@pytest.mark.parametrize(
    "damage",
    [
        {"scale": 0.0},
        {"bias": 0.5},
        {"bias": float("nan")},
        {"bias": 256},
        {"data": [1]},
        {"dims": [0]},
        {"data_type": TensorProto.FLOAT},
    ],
    ids=str,
)
def test_a_damaged_record_is_refused(damage):
    workspace.FeedBlob("x", X)
    proto = BlobProto.FromString(workspace.SerializeBlob("x"))
    proto.qtensor.MergeFrom(type(proto.qtensor)(**damage))
    with pytest.raises(Error, match='"x" cannot be loaded'):
        workspace.DeserializeBlob("x", proto.SerializeToString())
    assert_same(workspace.FetchBlob("x"), X)


@pytest.mark.parametrize(
    "wrong",
    [{"scale": -1}, {"scale": 1e99}, {"scale": [1, 2]}, {"zero_point": 1.5}, {"data": [0.5]}],
    ids=str,
)
def test_an_impossible_tensor_is_not_fed(wrong):
    with pytest.raises(Error, match='"x" cannot hold this Int8Tensor'):
        workspace.FeedBlob("x", X._replace(**wrong))


@pytest.mark.parametrize(
    ("kind", "inputs", "arguments", "complaint"),
    [
        ("Cast", [X], {"to": TensorProto.FLOAT}, '"x0" is an Int8 tensor.*Int8Dequantize'),
        ("Summarize", [X], {}, "no plain array.*Int8Dequantize"),
        ("Flatten", [X], {}, '"x0" is an Int8 tensor'),
        ("Int8Quantize", [X], {}, '"x0" is an Int8 tensor'),
        ("Int8Relu", [bias(2)], {}, "must hold an Int8 tensor of bytes"),
        ("Int8Relu", [X], {"Y_scale": 0.0}, "scale must be positive"),
        ("Int8Relu", [X], {"Y_zero_point": 256}, "from 0 to 255"),
        ("Int8Relu", [X], {"y_scale": 1.0}, 'Did you mean "Y_scale"'),
        ("Int8FC", [X, int8(3, 64), bias(2)], {}, "bias must hold 3 values"),
        ("Int8Conv", [X, int8(3, 1, 1, 5)], {"order": "NHWC"}, "Int8Conv.*4 channels"),
        ("Int8Sum", [X, X], {"engine": "DNNLOWP"}, "needs Y_scale and Y_zero_point"),
        ("Int8Concat", [X, X], {"engine": "DNNLOWP"}, "needs Y_scale and Y_zero_point"),
        ("Int8Sigmoid", [X], {"engine": "DNNLOWP", **to(1.0, 0)}, "lacks .* DNNLOWP"),
        ("Int8Conv", [X, X], {"engine": "DNNLOWP_ACC16", **to(1.0, 0)}, "lacks .*ACC16"),
    ],
)
def test_refusals(kind, inputs, arguments, complaint):
    with pytest.raises(Error, match=f"(?s){complaint}"):
        run_operator(kind, inputs, **arguments)


def test_a_stored_setting_of_dnnlowp_is_not_ignored():
    op = core.CreateOperator("Int8Sum", ["x", "x"], "y", engine="DNNLOWP", **to(1.0, 0))
    op.arg.add(name="dequantize_output", i=1)
    with pytest.raises(Error, match="dequantize_output"):
        workspace_with({"x": X}).RunOperatorOnce(op)
