"""What is known of a graph's values while it is imported."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper
from onnx.defs import OpSchema

from blobgraph.errors import Error, require
from blobgraph.graph.spec import Array, DType
from blobgraph.io.onnx.importer.files import Storage, dtype_of, read_tensor
from blobgraph.proto.dtypes import is_float, widened

MOST_INLINED = 64  # elements of a constant that the net itself holds

Type = tuple[DType, tuple[int | None, ...] | None]


class Value(NamedTuple):
    name: str
    """Of its blob."""
    declared: DType
    shape: tuple[int | None, ...] | None = None
    """None stands for a size, or a rank, that only the inputs will tell."""
    source: Callable[[], Array] | None = None
    """Set for a constant."""
    is_initializer: bool = False
    may_be_fed: bool = False
    """Set for an initializer that is only the default of an input."""

    @classmethod
    def of(cls, name: str, array: Array) -> "Value":
        return cls(name, array.dtype, array.shape, lambda: array)

    @classmethod
    def stored(cls, name: str, tensor: TensorProto, storage: Storage) -> "Value":
        source: Callable[[], Array] = partial(read_tensor, tensor, storage)
        if math.prod(tensor.dims) <= MOST_INLINED:
            source = cache(source)
        return cls(name, dtype_of(tensor.data_type), tuple(tensor.dims), source)

    @property
    def dtype(self) -> DType:
        return held_as(self.declared)

    def read(self) -> Array:
        assert self.source
        return self.source().astype(self.dtype, copy=False)

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def rank(self) -> int:
        """For a rule that cannot do without it."""
        require(self.shape is not None, f'the rank of "{self.name}" is not known')
        return len(self.shape or ())

    @property
    def constant(self) -> Array | None:
        """Its contents, if they are fixed and few.

        A list counts as fixed even if it is an input: exporters declare even shapes and axes so.
        """
        is_short = math.prod(size or 0 for size in self.shape or ()) <= MOST_INLINED
        is_fixed = self.source and (self.shape or not self.may_be_fed)
        return self.read() if is_fixed and is_short else None

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)


def held_as(declared: DType) -> DType:
    """Arithmetic is in float32, so that is what blobs hold in place of a half type."""
    return widened(declared)


def read_type(proto: TypeProto) -> Type:
    require(proto.HasField("tensor_type"), "blobs hold only tensors, not sequences or optionals")
    tensor = proto.tensor_type
    sizes = (d.dim_value if d.dim_value > 0 else None for d in tensor.shape.dim)
    return dtype_of(tensor.elem_type), tuple(sizes) if tensor.HasField("shape") else None


def type_proto(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(value.declared), value.shape
    )


def infer_types(
    node: NodeProto, schema: OpSchema, opset: int, inputs: Sequence[Value | None]
) -> list[Type | None]:
    """The outputs' types, from ONNX's own rules, which also check the node against its schema."""
    bare = NodeProto(op_type=node.op_type, domain=schema.domain, attribute=node.attribute)
    bare.input.extend(f"x{at}" if name else "" for at, name in enumerate(node.input))
    bare.output.extend(f"y{at}" if name else "" for at, name in enumerate(node.output))
    described = (x and (x.declared, x.shape, _integers(x)) for x in inputs)
    return _inferred(bare.SerializeToString(), opset, *described)


def _integers(value: Value) -> tuple[int, ...] | None:
    array = value.constant if value.dtype.kind == "i" else None
    return None if array is None else tuple(array.ravel().tolist())


@lru_cache(1024)  # the layers of a model are much alike
def _inferred(
    message: bytes, opset: int, *inputs: tuple[DType, tuple[int, ...], tuple[int, ...] | None]
) -> list[Type | None]:
    node, types, contents = NodeProto.FromString(message), {}, {}
    for name, described in zip(node.input, inputs):
        if name:
            dtype, shape, integers = described
            types[name] = type_proto(Value(name, dtype, shape))
            if integers is not None:
                contents[name] = numpy_helper.from_array(np.array(integers, dtype).reshape(shape))
    schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    opsets = [helper.make_opsetid(node.domain, opset)]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, contents, None, opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise Error(f"ONNX finds it invalid: {error}") from None
    return [read_type(found[name]) if name in found else None for name in node.output]
