"""What a rule works with, and the table of rules."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper
from onnx.defs import OpSchema

from blobgraph.errors import Error
from blobgraph.graph.spec import DType
from blobgraph.io.onnx.importer.nets import NetBuilder, Operand
from blobgraph.io.onnx.importer.values import Type, Value, held_as
from blobgraph.proto.dtypes import DATA_TYPES

Rule = Callable[..., Any]
"""From a `Node` and its inputs to one output, or a list of them; or to None, which leaves the node
to the function that ONNX defines it by. Inputs that the node leaves out are None."""
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def imports(types: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(types.split(), rule))
        return rule

    return register


class Scope(Protocol):
    @property
    def net(self) -> NetBuilder: ...

    def subgraph(self, graph: GraphProto, inputs: Sequence[Value]) -> list[Value]: ...

    def stored(self, name: str, tensor: TensorProto) -> Value: ...


class Node:
    """Calling it adds an operator, and gives that one's first output. Indexing it gives an
    attribute. An attribute that no rule asks for makes the import fail, as it might matter.
    """

    def __init__(
        self, proto: NodeProto, schema: OpSchema, scope: Scope, types: Sequence[Type | None]
    ) -> None:
        self.type, self.version, self.outputs = proto.op_type, schema.since_version, proto.output
        self.scope, self.net, self.types = scope, scope.net, types
        self._schema, self._given = schema, {each.name: each for each in proto.attribute}
        self.unread = set(self._given)

    def __getitem__(self, name: str) -> Any:
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        """`default` is for a version of the operator that lacks the attribute, or its default."""
        self.unread.discard(name)
        attribute = self._given.get(name)
        if attribute is None and (declared := self._schema.attributes.get(name)):
            attribute = declared.default_value
        if attribute is None or attribute.type == AttributeProto.UNDEFINED:
            return default
        value = helper.get_attribute_value(attribute)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def pick(self, names: str) -> dict[str, Any]:
        """Attributes that the operator takes as arguments of the same names."""
        return {name: self[name] for name in names.split()}

    def ignore(self, *names: str) -> None:
        self.unread.difference_update(names)

    def __call__(self, kind: str, *inputs: Operand | None, **arguments: Any) -> str:
        return self.several(1, kind, *inputs, **arguments)[0]

    def several(self, count: int, kind: str, *inputs: Operand | None, **given: Any) -> list[str]:
        outputs = [self.net.fresh() for _ in range(count)]
        self.net.add(kind, [x for x in inputs if x is not None], outputs, **given)
        return outputs

    def of_rank(self, blob: str, rank: int | None) -> Operand:
        """The first output, whose rank some versions of ONNX's own rules do not work out."""
        is_told = rank is None or (self.types[0] and self.types[0][1] is not None)
        return blob if is_told else Value(blob, self.declared, (None,) * (rank or 0))

    def wants(self, output: int) -> bool:
        return any(self.outputs[output : output + 1])

    @property
    def dtype(self) -> DType:
        return held_as(self.declared)

    @property
    def declared(self) -> DType:
        """The first output's type."""
        for dtype, _ in filter(None, self.types):
            return dtype
        raise Error("the type of its output is not known")

    def number(self, value: float) -> Operand:
        """A constant of the first output's type."""
        return np.array(value, self.dtype)

    def setting(self, value: Value | None) -> Operand | None:
        """For floats that a shape depends on. Unlike other initializers, they are never trained."""
        return value and (self.net.inlined(value.constant) or value)

    def cast(self, x: Operand, dtype: Any) -> Operand:
        if isinstance(x, Value) and x.dtype == dtype:
            return x
        y = self("Cast", x, to=DATA_TYPES[np.dtype(dtype)])
        # The gradient must not go on into operators on integers.
        return self("StopGradient", y) if isinstance(x, Value) and not x.is_float else y

    def size(self, x: Operand, axis: int) -> str:
        """The size of an axis, as a list of one."""
        return self("Shape", x, axes=[axis])

    def join(self, *parts: Operand, axis: int = 0) -> str:
        return self("Concat", *parts, axis=axis)

    def full(self, shape: Operand, value: Operand, dtype: Any) -> str:
        kind = DATA_TYPES[np.dtype(dtype)]
        return self("ConstantFill", shape, value, input_as_shape=1, dtype=kind)

    def flipped(self, x: Operand, axis: int) -> str:
        return self("StridedSlice", x, [-1], [-(2**62)], [axis], [-1])
