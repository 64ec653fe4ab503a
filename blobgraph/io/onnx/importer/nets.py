"""The net that an import builds: its operators, names, constants and weights."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from blobgraph.graph.dataflow import all_operators, nested_nets
from blobgraph.graph.operator import find_operator
from blobgraph.graph.spec import INT64, Array
from blobgraph.io.onnx.importer.files import Weights
from blobgraph.io.onnx.importer.values import Value
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import DATA_TYPES, is_float

Operand: TypeAlias = Value | str | Array | np.generic | int | Sequence[int]
"""A value, a blob's name, or a constant. Python's integers count as int64."""


class NetBuilder:
    def __init__(self) -> None:
        self.ops: list[OperatorDef] = []
        """Of the net, or of the branch or loop that is being built."""
        self.constants: list[OperatorDef] = []
        self.weights = Weights()
        self.shapes: dict[str, tuple[int | None, ...]] = {}
        """Of the weights."""
        self.parameters: set[str] = set()
        """The weights that the model lists as initializers."""
        self.stem = ""
        """What new blobs are named after."""
        self._inlined: dict[tuple[Any, ...], str] = {}
        self._taken: set[str] = set()
        self._numbers = itertools.count(1)

    def fresh(self, wanted: str = "") -> str:
        name = stem = wanted or self.stem
        while not name or name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def add(
        self, kind: str, inputs: Sequence[Operand], outputs: Sequence[str], **arguments: Any
    ) -> None:
        """Arguments that are None are left out, and outputs that the operator needs are added."""
        needed = [p for p in find_operator(kind).schema().outputs if not (p.optional or p.variadic)]
        spare = [self.fresh(f"{outputs[0]}_{port.name}") for port in needed[len(outputs) :]]
        given = (make_argument(*pair) for pair in arguments.items() if pair[1] is not None)
        names = list(map(self.blob, inputs))
        self.ops.append(OperatorDef(type=kind, input=names, output=[*outputs, *spare], arg=given))

    def blob(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, Value):
            array = np.asarray(operand, getattr(operand, "dtype", INT64))
            return self.inlined(array) or self.blob(Value.of(self.fresh(), array))
        may_be_trained = operand.is_initializer and operand.is_float and operand.shape
        if not may_be_trained and (name := self.inlined(operand.constant)):
            return name
        if operand.source:
            self.weights.readers[operand.name] = operand.read
            self.shapes[operand.name] = operand.shape or ()
            self.parameters.update([operand.name] * bool(may_be_trained))
        return operand.name

    def inlined(self, array: Array | None) -> str | None:
        """The blob of a Constant operator, if an argument can hold these numbers exactly."""
        if array is None or array.dtype.hasobject:
            return None
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._inlined:
            with np.errstate(over="ignore"):
                values = array.ravel().astype(np.float32 if is_float(array.dtype) else INT64)
            if values.astype(array.dtype).tobytes() != key[-1]:
                return None
            self._inlined[key] = name = self.fresh("constant")
            arguments = {"values": values, "shape": array.shape, "dtype": DATA_TYPES[array.dtype]}
            given = itertools.starmap(make_argument, arguments.items())
            self.constants.append(OperatorDef(type="Constant", output=[name], arg=given))
        return self._inlined[key]

    def rename(self, old: str, new: str, start: int) -> bool:
        """Rename a blob, if one of the operators from `start` onwards has made it."""
        ops = self.ops[start:]
        if not any(old in op.output for op in ops):
            return False
        inner = [each for op in ops for net in nested_nets(op) for each in all_operators(net)]
        for names in (names for op in ops + inner for names in (op.input, op.output)):
            if old in names:
                names[:] = [new if name == old else name for name in names]
        return True

    @contextmanager
    def nested(self, name: str) -> Iterator[NetDef]:
        """A net of the operators that are added in this block."""
        net, outer, stem, self.ops = NetDef(name=name), self.ops, self.stem, []
        try:
            yield net
            net.op.extend(self.ops)
        finally:
            self.ops, self.stem = outer, stem
