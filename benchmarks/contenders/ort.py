"""ONNX Runtime, with all its graph optimisations."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.contenders.common import as_grouped_convolution, repeating


class _Graph:
    def __init__(self, constants):
        self.constants, self.nodes = constants, []

    def node(self, op_type, *inputs, **attributes):
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, value, dtype=np.float32):
        self.constants[str(value)] = np.array(value, dtype)
        return str(value)

    def add(self, op_type, inputs, a, groups):
        node, window = (
            self.node,
            {"strides": [a.get("stride", 1)] * 2, "pads": [a.get("pad", 0)] * 4},
        )
        dilations, pairs = [a.get("dilation", 1)] * 2, zip(inputs[::2], inputs[1::2])
        return {
            "Conv": lambda: node(
                "Conv", *inputs, dilations=dilations, group=a.get("group", 1), **window
            ),
            "XCorrDepthwise": lambda: node("Conv", *inputs, group=groups[inputs[1]]),
            "FC": lambda: node("Gemm", node("Flatten", inputs[0]), *inputs[1:], transB=1),
            "SpatialBN": lambda: node("BatchNormalization", *inputs),
            "Relu": lambda: node("Relu", *inputs),
            "Clip": lambda: node("Clip", *inputs, self.constant(a["min"]), self.constant(a["max"])),
            "Sum": lambda: node("Add", *inputs),
            "WeightedSum": lambda: node("Sum", *(node("Mul", *pair) for pair in pairs)),
            "MaxPool": lambda: node("MaxPool", *inputs, kernel_shape=[a["kernel"]] * 2, **window),
            "AveragePool": lambda: node("GlobalAveragePool", *inputs),
            "LayerNorm": lambda: node("LayerNormalization", *inputs),
            "Gelu": lambda: node("Gelu", *inputs),
            "Softmax": lambda: node("Softmax", *inputs, axis=a["axis"]),
            "Scale": lambda: node("Mul", *inputs, self.constant(a["scale"])),
            "Reshape": lambda: node("Reshape", *inputs, self.constant(a["shape"], np.int64)),
            "Transpose": lambda: node("Transpose", *inputs, perm=a["axes"]),
            "BatchMatMul": lambda: node(
                "MatMul",
                inputs[0],
                node("Transpose", inputs[1], perm=[0, 2, 1]) if a.get("trans_b") else inputs[1],
            ),
        }[op_type]()


def load(work, variant):
    blobs = dict(as_grouped_convolution(work))
    groups = {name: len(array) for name, array in blobs.items()}
    feeds = {name: blobs.pop(name) for name in ("data", "k") if name in blobs}
    graph, latest = _Graph(blobs), {}
    for op in work.forward:
        inputs = [latest.get(name, name) for name in op["inputs"]]
        latest[op["outputs"][0]] = graph.add(op["type"], inputs, op["args"], groups)
    described = helper.make_graph(
        graph.nodes,
        "work",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n, x in feeds.items()],
        [helper.make_tensor_value_info(latest[n], TensorProto.FLOAT, None) for n in work.outputs],
        [numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
    )
    model = helper.make_model(described, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = work.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)
    return repeating(lambda: session.run(None, feeds))
