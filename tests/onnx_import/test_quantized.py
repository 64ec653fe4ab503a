"""Models from ONNX Runtime's quantizer, in each of its forms, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from blobgraph.compiler import segment
from blobgraph.io.onnx import export_onnx, import_onnx
from blobgraph.workspace import Predictor
from tests.onnx_import.support import assert_same, make_model, run_theirs
from tests.quantization.models import MODELS, error_of, normal, onnx_model, session
from tests.support import calls_of


def assorted():
    return onnx_model(
        "(float[n, 4, 6, 6] x) => (float[n, 5] y)",
        """
        a = Conv(x, w) b = LeakyRelu<alpha = 0.3>(a) c = Concat<axis = 1>(b, x)
        d = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(c)
        f = Flatten(d) g = Gemm<alpha = 2.0>(f, u, bias) y = Softmax(g)
        """,
        w=(4, 4, 1, 1),
        u=(72, 5),
        bias=(5,),
        other=(1, 8, 3, 3),
    )


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = feeds

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("name", "form", "activations", "weights", "products"),
    [
        ("convnet", QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, 5),
        ("convnet", QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, 5),
        ("assorted", QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, 2),
        ("mlp", QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8, 3),
        ("transformer", None, None, QuantType.QInt8, 3),
    ],
)
def test_its_models_run_on_integers_and_can_be_exported_again(
    name, form, activations, weights, products, tmp_path, monkeypatch
):
    build, feed = MODELS.get(name, (assorted, lambda seed: {"x": normal(seed, 9, 4, 6, 6)}))
    source, path = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(build(), source)
    options = {"per_channel": True, "weight_type": weights, "reduce_range": True}
    if form is None:
        quantization.quantize_dynamic(source, path, **options)
    else:
        reader = Reader(map(feed, range(4)))
        quantization.quantize_static(
            source, path, reader, form, activation_type=activations, **options
        )
    traces, predictor = calls_of(monkeypatch, segment, "optimize"), Predictor(path)
    (got,) = predictor.run(feed(0))
    assert sum("Integer" in node.type for (trace,) in traces for node in trace.nodes) == products
    for inputs in map(feed, range(3)):
        assert error_of(predictor.run(inputs)[0], run_theirs(onnx.load(path), inputs)[0]) < 0.01
    again = export_onnx(*import_onnx(path), feed(0), free_batch=False)
    assert error_of(session(again).run(None, feed(0))[0], got) < 0.02
    assert len(again.SerializeToString()) < 2 * path.stat().st_size


@pytest.mark.parametrize("x", [[0, 0], [1, 3], [-2, -1], [-1, 0.5, 7], 3])
def test_dynamic_quantization_of_special_ranges(x):
    inputs = {"x": np.array(x, np.float32)}
    model = make_model("y, s, z = DynamicQuantizeLinear(x)", inputs, outputs="y, s, z")
    assert_same(Predictor(model).run(inputs), run_theirs(model, inputs))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"), [((), ""), ((5,), "<axis = -2>"), ((2, 3, 4), "<block_size = 2>")]
)
def test_conversions_round_to_even_and_saturate(dtype, shape, attributes):
    rng = np.random.default_rng(len(shape))
    inputs = {"x": np.float32(rng.integers(-600, 600, (2, 5, 4)) / 4)}
    inputs["x"][0, 0, :2] = 1e5, -1e5
    numbers = {
        "s": np.float32(0.5 ** rng.integers(3, size=shape)),
        "z": rng.integers(99, size=shape, dtype=dtype),
    }
    nodes = f"q = QuantizeLinear{attributes}(x, s, z) y = DequantizeLinear{attributes}(q, s, z)"
    model = make_model(nodes, inputs, 21, numbers, "q, y")
    want = run_theirs(model, inputs)
    assert_same(Predictor(model).run(inputs), want, 0)
    assert_same(
        run_theirs(export_onnx(*import_onnx(model), inputs, free_batch=False), inputs), want, 0
    )


def test_a_choice_between_two_quantized_tensors():
    inputs = {"c": np.array([True, False]), "a": np.int8([[9, -90]]), "b": np.int8([[-7], [70]])}
    numbers = {"s": np.float32(0.3), "t": np.float32(0.7), "z": np.int8(-5)}
    model = make_model(
        "y = com.microsoft.QLinearWhere(c, a, s, z, b, t, z, s, z)", inputs, 20, numbers
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    assert_same(Predictor(model).run(inputs), run_theirs(model, inputs))
