"""The functions that define operators, ONNX's own and a model's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto

from blobgraph.errors import require
from blobgraph.io.onnx.importer.values import Value, type_proto


def has_function(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def function_of(
    schema: Any, opset: int, node: NodeProto, inputs: Sequence[Value | None]
) -> FunctionProto:
    """The body for this node, with the schema's defaults for its attributes."""
    versions = schema.context_dependent_function_opset_versions or schema.function_opset_versions
    version = max((each for each in versions if each <= opset), default=min(versions))
    if schema.has_context_dependent_function:
        types = [type_proto(value).SerializeToString() for value in inputs]
        message = node.SerializeToString()
        body = schema.get_context_dependent_function_with_opset_version(version, message, types)
    else:
        body = schema.get_function_with_opset_version(version)
    function = FunctionProto.FromString(body)
    require(function.node, "ONNX has no definition of it for these inputs")
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.append(attribute.default_value)
            function.attribute_proto[-1].name = name
    return function


def body_for(function: FunctionProto, call: NodeProto) -> Sequence[NodeProto]:
    """The function's nodes, with the attributes of this call filled in."""
    body: Sequence[NodeProto] = FunctionProto(node=function.node).node
    _fill_in(body, {each.name: each for each in (*function.attribute_proto, *call.attribute)})
    return body


def _fill_in(nodes: Iterable[NodeProto], given: Mapping[str, AttributeProto]) -> None:
    for node in nodes:
        for at, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if not reference:
                _fill_in(attribute.g.node, given)
            elif reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            else:
                del node.attribute[at]
