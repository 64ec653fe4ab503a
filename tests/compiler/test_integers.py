"""Layers between conversions, as the compiler rewrites them, against the same layers in float64."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.compiler import segment
from blobgraph.graph.operator import find_operator
from blobgraph.workspace import Predictor, Workspace
from tests.support import assert_close, calls_of


@pytest.fixture
def compiled(monkeypatch):
    """A function that gives the types of the operators that are left after the passes."""
    traces = calls_of(monkeypatch, segment, "optimize")
    return lambda: [node.type for node in traces[-1][0].nodes]


def dequantized(net, blobs, name, shape, dtype, axis=None, has_zero=True):
    """Adds the blobs and the operator, and gives the numbers that it should give."""
    rng, limits = np.random.default_rng(len(blobs)), np.iinfo(dtype)
    along = () if axis is None else (shape[axis],)
    q, zero = (rng.integers(limits.min, limits.max, s, dtype, True) for s in (shape, along))
    scale = np.asarray(rng.uniform(0.01, 0.1, along), np.float32)
    own = {f"{name}_q": q, f"{name}_scale": scale} | ({f"{name}_zero": zero} if has_zero else {})
    blobs.update(own)
    net.DequantizeLinear(list(own), name, axis=axis or 0)
    spread = [-1 if at == axis else 1 for at in range(len(shape))]
    return (q - np.float64(zero * has_zero).reshape(spread)) * scale.reshape(spread)


@pytest.mark.parametrize(
    ("kind", "x", "w", "x_axis", "w_axis", "bias", "arguments", "is_rewritten"),
    [
        ("Conv", (2, 4, 5, 5), (6, 2, 3, 3), None, 0, 6, {"pad": 1, "group": 2}, True),
        ("Conv2D", (1, 5, 5, 4), (4, 1, 1, 4), None, 0, 4, {"order": "NHWC"}, True),
        ("Conv", (1, 4, 5, 5), (4, 4, 1, 1), None, 1, 0, {}, False),
        ("Conv", (1, 4, 5, 5), (4, 4, 1, 1), 1, 0, 0, {}, False),
        ("ConvTranspose", (1, 4, 3, 3), (4, 4, 2, 2), None, 1, 4, {"stride": 2}, True),
        ("ConvTranspose", (1, 4, 3, 3), (4, 4, 2, 2), None, 0, 4, {"stride": 2}, False),
        ("FC", (3, 2, 4), (8, 8), None, 0, 8, {}, True),
        ("FC", (3, 2, 8), (8, 8), None, None, 8, {"axis": 2}, True),
        ("FC", (3, 8), (8, 8), None, 1, 8, {}, False),
        ("FCTransposed", (3, 8), (8, 8), None, 1, 8, {}, True),
        ("MatMul", (3, 8), (8, 8), None, 0, 0, {"trans_b": 1}, True),
        ("MatMul", (8, 8), (8, 8), None, 1, 0, {"trans_a": 1}, False),
        ("BatchMatMul", (2, 3, 8), (8, 8), None, 1, 0, {"broadcast": 1}, True),
        ("BatchMatMul", (2, 3, 8), (8,), None, 0, 0, {"broadcast": 1}, False),
        ("FC", (1, 70000), (2, 70000), None, 0, 2, {}, True),  # int32 could overflow
    ],
)
def test_products(kind, x, w, x_axis, w_axis, bias, arguments, is_rewritten, compiled):
    net, blobs, seed = core.Net("product"), {}, len(kind) + len(arguments)
    floats = {
        "x": dequantized(net, blobs, "x", x, [np.uint8, np.int8][seed % 2], x_axis, seed % 3 > 0),
        "w": dequantized(net, blobs, "w", w, np.int8, w_axis, has_zero=bool(bias)),
    }
    if bias:
        floats["b"] = blobs["b"] = np.arange(bias, dtype=np.float32)
    getattr(net, kind)(list(floats), "y", **arguments)
    fed = {"x_q": blobs.pop("x_q")}
    (got,) = Predictor(blobs, net).run(fed)
    assert_close(got, find_operator(kind)(net.Proto().op[-1]).run(*floats.values()))
    assert (kind not in compiled()) == is_rewritten


def test_transposed_weights_take_their_scales_along(compiled):
    net, blobs = core.Net("transposed"), {}
    x = dequantized(net, blobs, "x", (3, 8), np.uint8)
    w = dequantized(net, blobs, "w", (8, 8), np.int8, axis=0)
    net.BatchMatMul(["x", net.Transpose("w")], "y")
    fed = {"x_q": blobs.pop("x_q")}
    assert_close(Predictor(blobs, net).run(fed)[0], x @ w.T)
    assert "MatMulInteger" in compiled()


@pytest.mark.parametrize(("scale", "again"), [(0.3, 0.3), (0.3, 0.6), (-0.5, -0.5)])
def test_pooling_and_reshaping_need_no_floats_if_the_scale_allows(scale, again, compiled):
    net, ws = core.Net("pool"), Workspace()
    scales = [net.Constant([], values=[each], shape=[]) for each in (scale, again)]
    pooled = net.MaxPool(net.DequantizeLinear(["q", scales[0]]), kernel=2, stride=2)
    net.QuantizeLinear([net.Flatten(pooled), scales[1]], "y")
    q = 2 * np.random.default_rng(0).integers(128, size=(2, 3, 4, 4), dtype=np.uint8)
    ws.FeedBlob("q", q)
    ws.CreateNet(net, keep=["y"])
    ws.RunNet(net)
    want = (scale * q).reshape(2, 3, 2, 2, 2, 2).max((3, 5)).reshape(2, -1) / again
    assert ws.FetchBlob("y").tolist() == np.rint(want).tolist()
    assert ("DequantizeLinear" not in compiled()) == (scale == again > 0)


def test_each_of_two_products_gets_its_own_epilogue():
    net, blobs, ws = core.Net("branches"), {}, Workspace()
    x, u, v = (dequantized(net, blobs, name, (16, 16), np.int8) for name in "xuv")
    net.Relu(net.Add([net.MatMul(["x", "u"]), net.MatMul(["x", "v"])]), "y")
    for name, value in blobs.items():
        ws.FeedBlob(name, value)
    ws.CreateNet(net, keep=["y"])
    ws.RunNet(net)
    assert_close(ws.FetchBlob("y"), np.maximum(x @ u + x @ v, 0))
    assert str(ws.ExplainNet(net)).count("multiply, then generated") == 2


def test_a_sum_beyond_int32_gives_what_floats_give(compiled):
    net = core.Net("long")
    net.FC([net.DequantizeLinear([x, "scale"]) for x in "xw"] + ["b"], "y")
    x = np.full((1, 6 * 6 * 2048), 255, np.uint8)
    blobs = {"w": x, "scale": np.float32([0.5]), "b": np.float32([0])}
    assert Predictor(blobs, net).run([x])[0].item() == x.size * 127.5**2
    assert compiled().count("MatMulInteger") == 3


def test_the_product_of_two_half_scales_is_not_rounded():
    net, scale = core.Net("halves"), np.float16([1e-4])
    net.MatMul([net.DequantizeLinear([x, "scale"]) for x in "xw"], "y")
    x = np.uint8([[200]])
    (y,) = Predictor({"w": x, "scale": scale}, net).run([x])
    assert y.item() == pytest.approx((200 * float(scale[0])) ** 2)


def test_integers_and_scales_may_change_between_a_conversion_and_its_reader():
    net, blobs, ws = core.Net("changing"), {"row": np.int32([0])}, Workspace()
    x, w = (dequantized(net, blobs, name, (4, 4), np.uint8) for name in "xw")
    net.ScatterAssign(["x_q", "row", net.Gather(["w_q", "row"])], "x_q")
    net.Scale("w_scale", "w_scale", scale=2.0)
    net.MatMul(["x", "w"], "y")
    for name, value in blobs.items():
        ws.FeedBlob(name, value)
    ws.CreateNet(net, keep=["y"])
    for _ in range(3):
        ws.RunNet(net)
        assert_close(ws.FetchBlob("y"), x @ w)
        x[0], w = (blobs["w_q"][0] - np.float64(blobs["x_zero"])) * blobs["x_scale"], 2 * w
