"""The ways in, and what they refuse."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest

from blobgraph import cli
from blobgraph.errors import Error
from blobgraph.io import read_weights
from blobgraph.io.onnx import backend, import_onnx
from blobgraph.workspace import Predictor
from tests.onnx_import.support import compare, make_model
from tests.support import ROOT, assert_close, random, run_python

X, W = {"x": random(3, 20)}, random(20, 30)


@pytest.fixture
def path(tmp_path):
    (folder := tmp_path / "model").mkdir()
    onnx.save(make_model("y = MatMul(x, w)", X, weights={"w": W}), folder / "m.onnx")
    return folder / "m.onnx"


def test_a_path_its_bytes_and_its_message_all_serve(path):
    for source in path, str(path), path.read_bytes(), onnx.load(path):
        predictor = pickle.loads(pickle.dumps(Predictor(source)))
        assert_close(predictor.run(X)[0], X["x"] @ W)
    assert (read_weights(path)["w"] == W).all()


def test_the_backend_names_its_outputs_and_checks_its_inputs(path):
    prepared = backend.prepare(path, "CPU")
    assert_close(prepared.run(X["x"]).y, X["x"] @ W)
    with pytest.raises(Error, match=r'"x" must be float32\[\?, \?\], but is float64\[3, 20\]'):
        prepared.run([X["x"].astype(float)])
    assert backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [np.int32([2])])["b"] == -2
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")


def test_external_data_is_read_only_from_inside_the_folder(path):
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data")
    assert_close(Predictor(path).run(X)[0], X["x"] @ W)
    model = onnx.load(path, load_external_data=False)
    with pytest.raises(Error, match="Give the path of the model"):
        import_onnx(model)
    outside = path.with_name("data").rename(path.parent.parent / "data")
    path.with_name("link").symlink_to(outside)
    for location in "../data", str(outside), "link":
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(Error, match="outside the model's folder"):
            import_onnx(path)


def test_a_damaged_file_is_imported_or_refused(path):
    data, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for at in [*range(80), *range(len(data) - 70, len(data))]:
        for damaged in data[:at], data[:at] + rng.bytes(1) + data[at + 1 :]:
            try:
                import_onnx(damaged)
            except Error:
                refused += 1
    assert refused > 150


def test_one_error_names_all_that_is_not_supported():
    nodes = """a = own.Mystery(x) b = Relu(a) c = own.Mystery(b) d = SequenceConstruct(c)
        e = Cast<to = 13>(x) f = Relu<slope = 2>(x) y = Relu(nothing)"""
    with pytest.raises(Error) as caught:
        import_onnx(make_model(nodes, X))
    assert not backend.is_compatible(make_model(nodes, X))
    for words in 'own.Mystery "a", "c"', "SequenceConstruct", "UINT64", "slope", '"nothing"':
        assert words in str(caught.value)
    assert '"b"' not in str(caught.value)


FUNCTIONS = """
    <domain: "own", opset_import: ["": 20, "own": 1]>
    Leaky <alpha: float = 0.25> (a, top) => (c) {
        b = LeakyRelu<alpha: float = @alpha>(a) c = Clip(b, "", top) }
    <domain: "own", opset_import: ["": 20, "own": 1]>
    Endless (a) => (b) { c = own.Endless(a) b = own.Endless(c) }
"""


def test_a_models_own_functions():
    nodes = "a = own.Leaky(x) y = own.Leaky<alpha = 3.0>(a, top)"
    model = make_model(nodes, X, weights={"top": np.float32(1)}, more=FUNCTIONS)
    assert_close(
        backend.run_model(model, X).y, np.where(X["x"] < 0, X["x"] * 0.75, X["x"].clip(max=1))
    )
    with pytest.raises(Error, match="nested more than"):
        import_onnx(make_model("y = own.Endless(x)", X, more=FUNCTIONS))


def test_outputs_that_are_inputs_weights_or_each_other():
    nodes = "a = Identity(x) b = Neg(a) c = Identity(b) d = Constant<value_ints = [1, 2]>()"
    compare(make_model(nodes, X, weights={"w": W}, outputs="a, b, c, d, x, w"), X)


@pytest.mark.parametrize("command", ["show", "explain", "profile"])
def test_the_commands(path, command, capsys):
    assert cli.main([command, str(path), "--shape", "x=3,20"]) == 0
    assert "BatchMatMul" in capsys.readouterr().out


def test_a_reader_that_has_seen_enough_is_no_error(path):
    reader, writer = os.pipe()
    os.close(reader)
    command = sys.executable, "-m", "blobgraph", "show", path, "--shape", "x=3,20"
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_check(path, capsys):
    assert cli.main(["check", str(path)]) == 0
    onnx.save(make_model("y = own.Mystery(x)", X), path)
    assert cli.main(["check", str(path)]) == 1
    assert "own.Mystery" in capsys.readouterr().out


CAFFE2_PROGRAM = """
import sys, numpy as np, onnx, blobgraph
blobgraph.compat.install()
import caffe2.python.onnx.backend as backend
from caffe2.python.onnx import frontend

model, x = onnx.load(sys.argv[1]), np.ones((3, 20), np.float32)
init_net, net = backend.Caffe2Backend.onnx_graph_to_caffe2_net(model)
again = frontend.caffe2_net_to_onnx_model(net, init_net, {"x": (onnx.TensorProto.FLOAT, x.shape)})
print(backend.prepare(model, device="CPU").run({"x": x})[0].sum())
print(backend.run_model(again, [x]).y.sum())
"""


def test_caffe2s_modules(path):
    printed = run_python("-c", CAFFE2_PROGRAM, path).stdout.split()
    assert list(map(float, printed)) == pytest.approx([3 * W.sum()] * 2, rel=1e-4)
