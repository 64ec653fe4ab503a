"""Each case against ONNX Runtime, against finite differences, and after another export."""

import numpy as np
import pytest

from blobgraph.errors import Error
from blobgraph.io.onnx import backend, export_onnx, import_onnx
from blobgraph.utils import load_trainable_model
from blobgraph.workspace import Workspace
from tests.half_casts import HALVES
from tests.onnx_import.cases import CASES, feed
from tests.onnx_import.support import assert_same, compare, make_model, run_theirs
from tests.support import SHARED, needs_shared, random, run_python, slow


@pytest.mark.parametrize("name", CASES)
def test_results_at_changing_sizes(name):
    compare(CASES[name].model(), *map(feed, (5, 8, 7)))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_smooth])
def test_gradients(name):
    model = load_trainable_model(CASES[name].model(np.float64), freeze_batch_norm=True)
    ws, forward = Workspace(), model.net.Clone("forward")
    gradients = model.AddGradientOperators({"y": "dy"})
    ws.RunNetOnce(model.param_init_net)
    ws.FeedBlob("data", feed(5, np.float64)["data"])
    ws.CreateNet(forward, keep=["y"])

    def output():
        ws.RunNet(forward)
        return ws.FetchBlob("y")

    ws.FeedBlob("dy", dy := random(*output().shape, seed=1, dtype=np.float64))
    ws.RunNetOnce(model.net)
    for blob in ["data", *map(str, model.params)]:
        start, totals = ws.FetchBlob(blob), []
        step = 1e-6 * random(*start.shape, seed=2, dtype=np.float64)
        for sign in 1, -1, 0:
            ws.FeedBlob(blob, start + sign * step)
            totals.append(np.sum(output() * dy))
        found = np.sum(ws.FetchBlob(gradients[blob]) * step) if blob in gradients else 0
        assert found == pytest.approx((totals[0] - totals[1]) / 2, rel=1e-5, abs=1e-11), blob


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.exports])
def test_exporting_again(name):
    model = CASES[name].model()
    again = export_onnx(*import_onnx(model), feed(5), free_batch=False)
    assert_same(run_theirs(again, feed(5)), run_theirs(model, feed(5)))


@pytest.mark.parametrize("seed", range(12))
def test_random_slices_pads_and_reshapes_even_of_nothing(seed):
    rng = np.random.default_rng(seed)
    nodes = "a = Slice(x, starts, ends, axes, steps) b = Pad(a, pads) y = Reshape(b, shape)"
    settings = {
        "starts": rng.integers(-9, 9, 2),
        "ends": rng.integers(-9, 9, 2),
        "axes": rng.permutation([-1, 0, 1])[:2],
        "steps": rng.choice([-2, -1, 1, 3], 2),
        "pads": rng.integers(0, 2, 6),
        "shape": np.int64([0, 0, 0, 1]),
    }
    x = {"x": random(5, 4, 7)}
    compare(make_model(nodes, x, weights=settings), x, {"x": random(3, 4, 9)})
    compare(make_model(nodes, x | settings), x | settings)


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("spelt norm", ["Mul", "LayerNorm"]),
        ("tied", ["Mul", "BatchMatMul", "BatchMatMul"]),
        ("spelt gelu", ["Mul", "Div", "Erf", "Gelu", "Add"]),
    ],
)
def test_a_layer_that_is_spelt_out_becomes_one_operator(name, types):
    net = import_onnx(CASES[name].model())[1]
    assert [op.type for op in net.op if op.type != "Constant"] == types


@pytest.mark.parametrize(("half", "number"), [*zip(HALVES, (10, 16))], ids=str)
def test_halves_are_computed_in_float32_but_a_cast_rounds(half, number):
    x = {"x": np.array([300, 1e-3, 2049], half)}
    nodes = "a = Mul(x, x) b = Div(a, x) c = Cast<to = 1>(b) d = Exp(third)"
    casts = f"e = Cast<to = {number}>(d) f = Cast<to = 1>(e)"
    model = make_model(f"{nodes} {casts}", x, 20, {"third": np.float32(1 / 3)}, "b, c, f")
    b, c, f = backend.run_model(model, x)
    np.testing.assert_array_equal(b, x["x"], strict=True)
    assert c.dtype == f.dtype == np.float32
    assert f == half.type(np.exp(1 / 3))


def test_a_bad_index_is_an_error():
    inputs = {"x": random(2, 3), "k": np.int64([[0, 3]])}
    with pytest.raises(Error, match=r"index 3.* out of range"):
        backend.run_model(make_model("y = GatherElements<axis = 1>(x, k)", inputs), inputs)


@slow
@needs_shared
def test_the_cases_that_onnx_ships():
    run_python(SHARED / "conformance" / "onnx_nodes.py", "--need", 1700)
