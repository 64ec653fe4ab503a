"""Small float models as ONNX, each with a function that makes its inputs."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def onnx_model(signature, nodes, seed=0, **weights):
    """A weight that is given as a shape is drawn at random, with a variance that suits a layer."""
    rng, header = np.random.default_rng(seed), '<ir_version: 9, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} model {signature} {{ {nodes} }}")
    for name, w in weights.items():
        if isinstance(w, tuple):
            fan_in = w[0] if len(w) < 3 else np.prod(w[1:])
            w = np.float32(rng.standard_normal(w) / np.sqrt(fan_in))
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(w), name))
    return model


def session(model, saved_as=""):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(saved_as)
    options.add_session_config_entry("session.x64quantprecision", "1")  # or AVX2 would saturate
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def error_of(got, want):
    assert got.shape == want.shape
    return np.sqrt(np.square(got - want).mean()) / want.std()


def normal(seed, *shape):
    return np.random.default_rng([seed, 7]).standard_normal(shape, np.float32)


def mlp(**changes):
    return onnx_model(
        "(float[batch, 24] x) => (float[batch, 8] y)",
        "first = Gemm<transB = 1>(x, w1, b1) r = Relu(first) second = MatMul(r, w2) "
        "biased = Add(b2, second) t = Tanh(biased) y = Gemm(t, w3)",
        **{"w1": (32, 24), "b1": (32,), "w2": (32, 16), "b2": (16,), "w3": (16, 8)} | changes,
    )


def mlp_input(seed, rows=64):
    return {"x": normal(seed, rows, 24)}


def convnet():
    """It has a batch norm, a pool, a depthwise layer, a residual sum, and a head."""
    return onnx_model(
        "(float[batch, 3, height, width] x) => (float[batch, 10] y)",
        """
        stem = Conv<pads = [1, 1, 1, 1]>(x, w1) n = BatchNormalization(stem, g, b, m, v) r = Relu(n)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        depthwise = Conv<group = 16, pads = [1, 1, 1, 1]>(p, w2, b) c = Clip(depthwise, zero, six)
        pointwise = Conv(c, w3) s = Add(pointwise, p) t = Relu(s)
        last = Conv<strides = [2, 2], group = 2>(t, w4) e = Sigmoid(last) k = Mul(e, last)
        a = GlobalAveragePool(k) f = Flatten(a) y = Gemm<transB = 1>(f, w5)
        """,
        w1=(16, 3, 3, 3),
        w2=(16, 1, 3, 3),
        w3=(16, 16, 1, 1),
        w4=(16, 8, 3, 3),
        w5=(10, 16),
        b=(16,),
        m=(16,),
        zero=np.float32(0),
        six=np.float32(6),
        g=np.linspace(0.5, 2, 16, dtype=np.float32),
        v=np.linspace(2, 0.5, 16, dtype=np.float32),
    )


def convnet_input(seed, rows=2):
    return {"x": normal(seed, rows, 3, 12 + seed % 2 * 2, 12)}


def transformer():
    return onnx_model(
        "(int64[n, length] tokens, float[n, 1, length] mask) => (float[n, length, 32] y)",
        """
        e = Gather(table, tokens) n = LayerNormalization(e, g)
        q = MatMul(n, wq) k = MatMul(n, wk) v = MatMul(n, wv) kt = Transpose<perm = [0, 2, 1]>(k)
        scores = MatMul(q, kt) scaled = Div(scores, six) masked = Add(scaled, mask)
        p = Softmax(masked) mixed = MatMul(p, v) wt = Transpose(wo) o = MatMul(mixed, wt)
        y = Add(o, n)
        """,
        **dict.fromkeys(["wq", "wk", "wv", "wo"], (32, 32)),
        table=(50, 32),
        g=np.ones(32, np.float32),
        six=np.float32(6),
    )


def transformer_input(seed, rows=2):
    length = 5 + seed % 4
    mask = np.zeros((rows, 1, length), np.float32)
    mask[..., -1] = -np.inf
    return {"tokens": np.random.default_rng(seed).integers(50, size=(rows, length)), "mask": mask}


MODELS = {
    "mlp": (mlp, mlp_input),
    "convnet": (convnet, convnet_input),
    "transformer": (transformer, transformer_input),
}
