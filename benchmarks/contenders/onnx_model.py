"""A work's forward pass as an ONNX model, in the operators that runtimes have fast kernels for."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from benchmarks.contenders.common import as_grouped_convolution, window_of

_NAMESAKES = "Add", "Flatten", "Gelu", "Mul", "Relu", "Sigmoid"


class _Graph:
    def __init__(self, constants, shapes):
        self.constants, self.shapes, self.nodes = constants, shapes, []
        self.numbers = itertools.count()

    def node(self, op_type, *inputs, **attributes):
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, value, dtype=np.float32):
        name = f"constant{next(self.numbers)}"
        self.constants[name] = np.array(value, dtype)
        return name

    def windowed(self, op_type, inputs, a, **attributes):
        kernel, stride, pad = window_of(a)
        window = {"kernel_shape": kernel, "strides": stride, "pads": pad * 2}
        if "dilation" in a:
            window["dilations"] = [a["dilation"]] * len(kernel)
        return self.node(op_type, *inputs, **window, **attributes)

    def dense(self, x, w, b, axis):
        """Any other axis than 1 is the last."""
        if axis == 1:
            return self.node("Gemm", self.node("Flatten", x), w, b, transB=1)
        return self.node("Add", self.node("MatMul", x, self.constant(self.constants.pop(w).T)), b)

    def group_norm(self, x, scale, bias, groups, epsilon):
        """As PyTorch exports it. The runtimes know this pattern."""
        rows = self.node("Reshape", x, self.constant([0, groups, -1], np.int64))
        neutral = self.constant(np.ones(groups)), self.constant(np.zeros(groups))
        normal = self.node("InstanceNormalization", rows, *neutral, epsilon=epsilon)
        normal = self.node("Reshape", normal, self.node("Shape", x))
        scale, bias = (self.constant(self.constants.pop(n)[:, None, None]) for n in (scale, bias))
        return self.node("Add", self.node("Mul", normal, scale), bias)

    def add(self, op_type, inputs, a):
        node, constant, x, epsilon = self.node, self.constant, inputs[0], a.get("epsilon", 1e-5)
        if op_type in _NAMESAKES:
            return node(op_type, *inputs)
        pairs = zip(inputs[::2], inputs[1::2])
        return {
            "Conv": lambda: self.windowed("Conv", inputs, a, group=a.get("group", 1)),
            "ConvTranspose": lambda: self.windowed("ConvTranspose", inputs, a),
            "XCorrDepthwise": lambda: node("Conv", *inputs, group=self.shapes[inputs[1]][0]),
            "FC": lambda: self.dense(*inputs, a.get("axis", 1)),
            "SpatialBN": lambda: node("BatchNormalization", *inputs, epsilon=epsilon),
            "GroupNorm": lambda: self.group_norm(*inputs, a["group"], epsilon),
            "LayerNorm": lambda: node("LayerNormalization", *inputs, epsilon=epsilon),
            "LeakyRelu": lambda: node("LeakyRelu", x, alpha=a["alpha"]),
            "Swish": lambda: node("Mul", x, node("Sigmoid", x)),
            "Clip": lambda: node("Clip", x, constant(a["min"]), constant(a["max"])),
            "Sum": lambda: node("Add", *inputs),
            "WeightedSum": lambda: node("Sum", *(node("Mul", *pair) for pair in pairs)),
            "MaxPool": lambda: self.windowed("MaxPool", inputs, a),
            "AveragePool": lambda: (
                node("GlobalAveragePool", x)
                if a.get("global_pooling")
                else self.windowed("AveragePool", inputs, a)
            ),
            "Concat": lambda: node("Concat", *inputs, axis=a["axis"]),
            "Softmax": lambda: node("Softmax", x, axis=a["axis"]),
            "Scale": lambda: node("Mul", x, constant(a["scale"])),
            "Reshape": lambda: node("Reshape", x, constant(a["shape"], np.int64)),
            "Transpose": lambda: node("Transpose", x, perm=a["axes"]),
            "BatchMatMul": lambda: node(
                "MatMul",
                x,
                node("Transpose", inputs[1], perm=[0, 1, 3, 2]) if a.get("trans_b") else inputs[1],
            ),
        }[op_type]()


def model_and_feeds(work):
    """The serialized model, and its inputs by name."""
    blobs = dict(as_grouped_convolution(work))
    shapes = {name: array.shape for name, array in blobs.items()}
    feeds = {name: blobs.pop(name) for name in ("data", "k") if name in blobs}
    graph, latest = _Graph(blobs, shapes), {}
    for op in work.forward:
        inputs = [latest.get(name, name) for name in op["inputs"]]
        latest[op["outputs"][0]] = graph.add(op["type"], inputs, op["args"])
    described = helper.make_graph(
        graph.nodes,
        "work",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n, x in feeds.items()],
        [helper.make_tensor_value_info(latest[n], TensorProto.FLOAT, None) for n in work.outputs],
        [numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
    )
    model = helper.make_model(described, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return model.SerializeToString(), feeds
