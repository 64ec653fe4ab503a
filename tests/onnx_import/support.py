import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from blobgraph.io.onnx import backend
from tests.support import assert_close


def make_model(nodes, inputs, opset=20, weights=None, outputs="y", more=""):
    """`nodes` and `more` are in ONNX's text form. The inputs are typed like these arrays."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(f"{header} g () => ({outputs}) {{ {nodes} }} {more}")
    for name, x in inputs.items():
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, [None] * x.ndim))
    for name, x in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(x), name))
    return model


def run_theirs(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})


def assert_same(got, want, tolerance=2e-5):
    for ours, theirs in zip(got, want, strict=True):
        assert ours.dtype == theirs.dtype
        if theirs.dtype.kind == "f":
            assert_close(ours, theirs, tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def compare(model, *feeds):
    """Our results must be ONNX Runtime's for each feed in turn."""
    prepared = backend.prepare(model)
    for inputs in feeds:
        assert_same(prepared.run(inputs), run_theirs(model, inputs))
