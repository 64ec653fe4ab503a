"""A small transformer, spelt as exporters spell it."""

import numpy as np
import pytest

from blobgraph import brew, optimizer
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.io import read_net, write_net
from blobgraph.io.onnx import export_onnx, import_onnx
from blobgraph.utils import load_trainable_model
from blobgraph.workspace import Predictor, Workspace
from tests.onnx_import.support import assert_same, make_model, run_theirs
from tests.support import assert_close, calls_of, random

NODES = """
    size = Shape(tokens) batch = Slice(size, l0, l1) length = Gather(size, i1)
    counted = Range(i0, length, i1) placed = Gather(positions, counted)
    looked_up = Gather(table, tokens) x = Add(looked_up, placed)
    listed = Unsqueeze(length, l0) short = Concat<axis = 0>(batch, listed, each)
    rank = Shape(short) ones = ConstantOfShape<value = int64[1] {1}>(rank)
    is_open = Equal(short, l0) heads = Where(is_open, ones, short)
    projected = MatMul(x, w) q0, k0, v0 = Split<axis = -1, num_outputs = 3>(projected)
    q1 = Reshape(q0, heads) q2 = Transpose<perm = [0, 2, 1, 3]>(q1) q = Mul(q2, factor)
    k1 = Reshape(k0, heads) k2 = Transpose<perm = [0, 2, 3, 1]>(k1) k = Mul(k2, factor)
    v1 = Reshape(v0, heads) v = Transpose<perm = [0, 2, 1, 3]>(v1)
    is_real = Greater(tokens, i0) spread = Unsqueeze(is_real, middle)
    mask = Where(spread, zero, never)
    scores = MatMul(q, k) scaled = Div(scores, factor) masked = Add(scaled, mask)
    p0 = Softmax(masked) is_nan = IsNaN(p0) p = Where(is_nan, zero, p0) mixed = MatMul(p, v)
    back = Transpose<perm = [0, 2, 1, 3]>(mixed) whole = Shape(x) joined = Reshape(back, whole)
    summed = Add(joined, x) y = LayerNormalization(summed, scale, shift)
"""
WEIGHTS = {
    "table": random(20, 16),
    "positions": random(64, 16),
    "w": random(16, 48) / 4,
    "scale": random(16),
    "shift": random(16, seed=1),
    "factor": np.float32(0.6),
    "zero": np.float32(0),
    "never": np.float32(-np.inf),
    "i0": np.int64(0),
    "i1": np.int64(1),
    "l0": np.int64([0]),
    "l1": np.int64([1]),
    "each": np.int64([-1, 8]),
    "middle": np.int64([1, 2]),
}


def tokens(length, batch=3):
    """The first sample is all padding."""
    numbers = np.random.default_rng(length).integers(0, 20, (batch, length))
    return {"tokens": numbers * (np.arange(batch) > 0)[:, None]}


@pytest.fixture
def model():
    return make_model(NODES, tokens(9), weights=WEIGHTS)


def test_it_is_one_segment_that_new_lengths_do_not_compile_again(model, monkeypatch):
    predictor = Predictor(model)
    for length in 20, 21:
        predictor.run(tokens(length))
    compiled = calls_of(monkeypatch, CompiledSegment, "__init__")
    for length in 22, 35, 19, 50:
        assert_same(predictor.run(tokens(length)), run_theirs(model, tokens(length)))
    assert not compiled


def explained(init_net, net, keep, inputs):
    ws = Workspace()
    ws.RunNetOnce(init_net)
    for name, array in inputs.items():
        ws.FeedBlob(name, array)
    ws.CreateNet(net, keep=keep)
    ws.RunNet(net)
    return ws, str(ws.ExplainNet(net))


def test_shape_arithmetic_does_not_run_and_attention_is_one_kernel(model):
    _, text = explained(*import_onnx(model), ["y"], tokens(20))
    assert text.count("Segment:") == text.count("cpu attention") == 1
    measuring = [line for line in text.splitlines() if " Shape " in line or " Concat " in line]
    assert len(measuring) >= 3
    assert all("not needed" in line for line in measuring)


def test_the_gradient_of_its_attention_is_one_kernel_too(model):
    trainable = load_trainable_model(model)
    gradients = trainable.AddGradientOperators({"y": "dy"})
    wanted = [str(gradients[name]) for name in ("w", "table")]
    inputs = {"tokens": tokens(20)["tokens"][1:], "dy": random(2, 20, 16)}
    nets = trainable.param_init_net, trainable.net
    (fused, text), (plain, _) = (explained(*nets, keep, inputs) for keep in (wanted, None))
    assert "cpu attention_gradient" in text
    for name in wanted:
        assert_close(fused.FetchBlob(name), plain.FetchBlob(name))


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_its_nets_can_be_saved_and_read(model, tmp_path, suffix):
    paths = [tmp_path / f"{name}{suffix}" for name in ("init", "predict")]
    for net, path in zip(import_onnx(model), paths):
        write_net(net, path)
    assert_same(Predictor(*map(read_net, paths)).run(tokens(9)), run_theirs(model, tokens(9)))


def test_it_is_fine_tuned_and_exported_with_free_axes(model):
    trainable, ws = load_trainable_model(model, frozen="positions"), Workspace()
    assert {*map(str, trainable.params)} == {"table", "w", "scale", "shift"}
    pooled = trainable.net.ReduceMean("y", "pooled", axes=[1], keepdims=False)
    scores = brew.fc(trainable, pooled, "classes", 16, 2)
    trainable.net.SoftmaxWithLoss([scores, "labels"], ["probabilities", "loss"])
    trainable.AddGradientOperators(["loss"])
    optimizer.build_adam(trainable, 0.02)
    inputs = tokens(12, 9) | {"labels": np.int32([0, 1, 1] * 3)}
    ws, _ = explained(trainable.param_init_net, trainable.net, ["loss"], inputs)
    first = ws.FetchBlob("loss")
    ws.RunNet(trainable.net, 40)
    assert ws.FetchBlob("loss") < first / 10

    weights = {str(name): ws.FetchBlob(name) for name in trainable.GetAllParams()}
    free = {"tokens": {1: "length"}}
    again = export_onnx(weights, trainable.net, tokens(12), outputs=scores, free_axes=free)
    (classes,) = run_theirs(again, inputs)
    assert classes.argmax(1).tolist() == inputs["labels"].tolist()
    assert_same(Predictor(again).run(tokens(30, 2)), run_theirs(again, tokens(30, 2)))
