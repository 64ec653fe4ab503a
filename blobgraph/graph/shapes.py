"""Shapes and types of a net's blobs, from the operators' rules and without running anything."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from blobgraph.errors import Error, warn
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame
from blobgraph.graph.spec import INT32, OPAQUE, Spec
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
                    results = _infer(instantiate(net, index), inputs, guessed) or ()
                except Exception as error:
                    warn(str(blame(error, op, net.name, inputs)))
            is_guess = bool(op.input) and op.input[0] in guessed
            for name in op.output:
                specs.pop(name, None)
                guessed.discard(name)
            specs.update(zip(op.output, results))
            guessed.update(op.output if is_guess else ())
    return {name: spec for name, spec in specs.items() if spec.dtype != OPAQUE.dtype}


def _infer(op: Operator, inputs: list[Spec], guessed: set[str]) -> tuple[Spec, ...] | None:
    """Guessed dtypes give way: to what the schema wants, or else to integers, as labels are."""
    as_wanted, as_integers = list(inputs), list(inputs)
    for index, (name, spec) in enumerate(zip(op.input_names, inputs)):
        wanted = op.schema().input_at(index).elements
        if name not in guessed or wanted is None:
            continue
        if spec.dtype.kind not in wanted.kinds:
            as_wanted[index] = as_integers[index] = Spec(spec.shape, np.dtype(wanted.conversion))
        elif index > 0 and "i" in wanted.kinds and not wanted.alike:
            as_integers[index] = Spec(spec.shape, INT32)
    try:
        return op.output_specs(as_wanted)
    except Error:
        return op.output_specs(as_integers)
