"""An operator written out as simpler ones, in which every value has a name of its own."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from blobgraph.compiler.plain import call_plain
from blobgraph.errors import Error
from blobgraph.graph.operator import Arrays, Operator, Specs, find_operator
from blobgraph.graph.origins import blame
from blobgraph.graph.spec import Array, Spec
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import OperatorDef


def make(
    kind: str | type[Operator], inputs: Iterable[str], outputs: Iterable[str], **arguments: Any
) -> Operator:
    name = kind if isinstance(kind, str) else kind.__name__.lstrip("_")
    definition = OperatorDef(type=name, input=inputs, output=outputs)
    definition.arg.extend(make_argument(*argument) for argument in arguments.items())
    return (find_operator(kind) if isinstance(kind, str) else kind)(definition)


def infer_in_turn(ops: Iterable[Operator], specs: dict[str, Spec]) -> None:
    """Add the specs of the operators' outputs."""
    for op in ops:
        inputs = [specs[name] for name in op.input_names]
        try:
            outputs = op.output_specs(inputs)
            if outputs is None or any(spec.dtype.hasobject for spec in outputs):
                raise Error(
                    "A step net cannot hold it, since its outputs are not numbers whose shapes "
                    "follow from its inputs' shapes. Move it out, or use a While loop."
                )
        except Exception as error:
            raise blame(error, op.definition, specs=inputs)  # noqa: B904
        specs.update(zip(op.output_names, outputs))


def run_in_turn(ops: Iterable[Operator], values: dict[str, Array], specs: dict[str, Spec]) -> None:
    """Add the operators' results, from their plain implementations."""
    for op in ops:
        inputs = [values[name] for name in op.input_names]
        for updated in op.updates.values():
            inputs[updated] = np.array(inputs[updated])
        try:
            results = call_plain(op, inputs, [specs[name] for name in op.output_names])
        except Error as error:
            raise blame(error, op.definition)  # noqa: B904
        values.update(zip(op.output_names, results))


def flops_of(ops: Iterable[Operator], specs: dict[str, Spec]) -> int:
    return sum(op.flops(*(specs[name] for name in op.input_names)) for op in ops)


class Expansion:
    """Operators that lead from inputs of certain specs to the outputs, and all values' specs.

    To them, an Int8 tensor is its plain integers.
    """

    def __init__(self, inputs: Sequence[str], specs: Sequence[Spec]) -> None:
        self.inputs = list(inputs)
        self.ops: list[Operator] = []
        self.outputs: list[str] = []
        self.specs = dict(zip(inputs, map(Spec.unquantized, specs), strict=True))

    def extend(self, ops: Sequence[Operator]) -> None:
        infer_in_turn(ops, self.specs)
        self.ops += ops

    def add(self, kind: str | type[Operator], *inputs: str, to: str = "", **arguments: Any) -> str:
        """Add an operator with one output, and return that output's name."""
        to = to or f"<{len(self.ops)}>"
        self.extend([make(kind, inputs, [to], **arguments)])
        return to

    def total(self, terms: Sequence[str], like: str) -> str:
        """The sum of any number of terms."""
        if len(terms) == 1:
            return terms[0]
        return self.add("Sum", *terms) if terms else self.add("ZerosLike", like)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        values = dict(zip(self.inputs, inputs))
        run_in_turn(self.ops, values, self.specs)
        return [values[name] for name in self.outputs]


class Composite(Operator, abstract=True):
    """An operator that the compiler replaces by simpler ones, once it knows the inputs' specs."""

    def expand(self, *inputs: Spec) -> Expansion:
        raise NotImplementedError

    def expand_for_export(self, *inputs: Spec) -> Expansion | None:
        """Operators that an exported model may have in its place, whatever its sizes are."""
        return None

    def infer(self, *inputs: Spec) -> Specs:
        expansion = self.expand(*inputs)
        return [Spec.of(expansion.specs[name]) for name in expansion.outputs]

    def flops(self, *inputs: Spec) -> int:
        expansion = self.expand(*inputs)
        return flops_of(expansion.ops, expansion.specs)

    def run_expanded(self, *inputs: Array) -> Arrays:
        """For `run`, whose parameters name the inputs."""
        return self.expand(*map(Spec.of, inputs)).run(inputs)
