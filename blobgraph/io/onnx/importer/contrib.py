"""The nodes that ONNX Runtime's quantizer writes in its own domain, as functions of ONNX's nodes.

Each is a node in floats, which a DequantizeLinear leads to and a QuantizeLinear follows.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from onnx import FunctionProto, NodeProto, helper

from blobgraph.errors import require

_DOMAIN, _OPSET = "com.microsoft", 21
_CONVERSIONS = "QuantizeLinear", "DequantizeLinear"
_IN_FLOATS = {
    f"QLinear{kind}": kind
    for kind in (
        *("Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu"),
        *("Mul", "Sigmoid", "Softmax", "Where"),
    )
}


def contrib_function(node: NodeProto) -> FunctionProto | None:
    if node.domain != _DOMAIN or node.op_type not in (*_IN_FLOATS, *_CONVERSIONS, "QGemm"):
        return None
    inputs = [name and f"x{at}" for at, name in enumerate(node.input)]
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    require(not settings.pop("channels_last", 0), "its channels come last")
    opset = max(settings.pop("opset", _OPSET), 10)  # it decides what Softmax means
    if node.op_type in _CONVERSIONS:
        body = [helper.make_node(node.op_type, inputs, ["y"], **settings)]
    elif node.op_type == "QGemm":
        body = list(_gemm([*inputs, *[""] * 9][:9], settings))
    else:
        body = list(_between_conversions(_IN_FLOATS[node.op_type], inputs, settings))
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_function(_DOMAIN, node.op_type, inputs, ["y"], body, opsets)


def _between_conversions(
    kind: str, inputs: list[str], settings: dict[str, Any]
) -> Iterator[NodeProto]:
    """The inputs are triples of integers, scale and zero point; and the result's last two."""
    operands, inputs = (inputs[:1], inputs[1:]) if kind == "Where" else ([], inputs)
    inputs = [*inputs[2:], *inputs[:2]] if kind == "Concat" else inputs
    end = (len(inputs) - 1) // 3 * 3
    for at in range(0, end, 3):
        operands.append(f"float{at}")
        yield helper.make_node("DequantizeLinear", inputs[at : at + 3], operands[-1:])
    yield helper.make_node(kind, operands, ["result"], **settings)
    yield from _quantized(inputs[end:], like=inputs[0] if inputs else "")


def _gemm(inputs: Sequence[str], settings: dict[str, Any]) -> Iterator[NodeProto]:
    """Its bias has the scale of the sums. Without a scale for the result, that is in floats."""
    a, b, bias, y = inputs[:3], inputs[3:6], inputs[6], inputs[7:]
    yield helper.make_node("DequantizeLinear", a, ["a"])
    yield helper.make_node("DequantizeLinear", b, ["b"], axis=int(not settings.get("transB")))
    if bias:
        yield helper.make_node("Mul", [a[1], b[1]], ["scale"])
        yield helper.make_node("CastLike", [bias, "scale"], ["steps"])
        yield helper.make_node("Mul", ["steps", "scale"], ["c"])
    operands, settings["beta"] = ["a", "b", bias and "c"], settings.get("alpha", 1.0)
    yield helper.make_node("Gemm", operands, ["result" if y[0] else "y"], **settings)
    yield from _quantized(y, like=a[0]) if y[0] else ()


def _quantized(numbers: Sequence[str], like: str) -> Iterator[NodeProto]:
    """The result has the type of the first input, even without a zero point."""
    scale, zero_point, *_ = *numbers, "", ""
    if not zero_point:
        yield helper.make_node("Constant", [], ["zero"], value_int=0)
        yield helper.make_node("CastLike", ["zero", like], [zero_point := "zero_point"])
    yield helper.make_node("QuantizeLinear", ["result", scale, zero_point], ["y"])
