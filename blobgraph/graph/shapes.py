"""Shapes and types of a net's blobs, from the operators' rules and without running anything."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from blobgraph.errors import warn
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame
from blobgraph.graph.spec import OPAQUE, Spec
from blobgraph.proto.caffe2_pb2 import NetDef


def infer_specs(
    nets: Iterable[NetDef], given: Mapping[str, Spec], untyped: Collection[str] = ()
) -> dict[str, Spec]:
    """Each tensor's spec after the nets, where it follows from the given ones.

    The blobs in `untyped` pass for whatever dtype an operator wants. An operator that rejects
    its inputs gives a warning, and its outputs stay unknown.
    """
    specs, guessed = dict(given), set(untyped)
    for net in nets:
        for index, op in enumerate(net.op):
            results: tuple[Spec, ...] = ()
            if all(name in specs for name in op.input):
                inputs = [specs[name] for name in op.input]
                try:
                    operator = instantiate(net, index)
                    results = operator.output_specs(_retyped(operator, inputs, guessed)) or ()
                except Exception as error:
                    warn(str(blame(error, op, net.name, inputs)))
            is_guess = bool(op.input) and op.input[0] in guessed
            for name in op.output:
                specs.pop(name, None)
                guessed.discard(name)
            specs.update(zip(op.output, results))
            guessed.update(op.output if is_guess else ())
    return {name: spec for name, spec in specs.items() if spec.dtype != OPAQUE.dtype}


def _retyped(op: Operator, inputs: list[Spec], guessed: set[str]) -> list[Spec]:
    retyped = list(inputs)
    for index, (name, spec) in enumerate(zip(op.input_names, inputs)):
        wanted = op.schema().input_at(index).elements
        if name in guessed and wanted and spec.dtype.kind not in wanted.kinds:
            retyped[index] = Spec(spec.shape, np.dtype(wanted.conversion))
    return retyped
