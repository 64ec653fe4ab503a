"""Handing any number of values from one expanded operator to another, in a single blob."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import ANY_DEVICE, tuned
from blobgraph.compiler.trace import Node
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.sizes import Size, replaced


class Pack(Operator, abstract=True):
    """The values one after another in a flat tensor, whose dtype is that of `like`."""

    def infer(self, like: Spec, *values: Spec) -> Spec:
        return like.with_shape(sum(value.size for value in values))

    def run(self, like: Array, *values: Array) -> Result:
        flat = [value.reshape(value.size).astype(like.dtype, copy=False) for value in values]
        return np.concatenate(flat) if flat else np.zeros(0, like.dtype)


@tuned(ANY_DEVICE, Pack, when=lambda node: not node.outputs[0].size, takes_empty=True)
def empty_pack(b: Builder, node: Node[Pack]) -> None:
    b.write_empty(node.outputs[0])


class Unpack(Operator, abstract=True):
    """The reverse of Pack, for values of these names and specs. In one segment, the two cancel."""

    outputs = "values*"

    def __init__(self, packed: str, specs: Mapping[str, Spec]) -> None:
        self._specs = list(specs.values())
        super().__init__(OperatorDef(type="Unpack", input=[packed], output=specs))

    def with_sizes(self, replace: Callable[[Size], Any]) -> "Unpack":
        specs = replaced(self._specs, replace)
        return Unpack(self.input_names[0], dict(zip(self.output_names, specs)))

    def infer(self, packed: Spec) -> Specs:
        require(
            packed.shape == (sum(spec.size for spec in self._specs),),
            f"The forward operator saved {packed}, which does not fit these inputs.",
        )
        return self._specs

    def run(self, packed: Array) -> Arrays:
        values, start = [], 0
        for spec in self._specs:
            flat, start = packed[start : start + spec.size], start + spec.size
            values.append(flat.reshape(spec.shape).astype(spec.dtype, copy=False))
        return values
