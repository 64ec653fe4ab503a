"""Shapes and types of a net's blobs, from the operators' rules and without running anything."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from blobgraph.errors import Error, require, warn
from blobgraph.graph.definitions import as_it_runs, instantiate
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame
from blobgraph.graph.reference import blob_name
from blobgraph.graph.spec import INT32, OPAQUE, Int8Tensor, Quantization, Spec
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.proto.dtypes import kind_of


class Inferred(NamedTuple):
    """What is known of one operator. Its inputs are None unless all are known."""

    op: Operator | None = None
    inputs: list[Spec] | None = None
    outputs: tuple[Spec, ...] = ()
    error: Error | None = None


class ShapeTracker:
    """Each blob's spec, kept up to date from operator to operator.

    The blobs in `untyped` pass for whatever dtype an operator wants.
    """

    def __init__(self, given: Mapping[str, Spec], untyped: Collection[str] = ()) -> None:
        self.specs, self._guessed = dict(given), set(untyped)

    def assume(self, name: str, spec: Spec, is_untyped: bool = False) -> None:
        """Set the spec of a blob that no shape rule covers. With `is_untyped`, guess its dtype."""
        self.specs[name] = spec
        self._guessed.update([name] * is_untyped)

    def step(self, net: NetDef, index: int) -> Inferred:
        op, inferred = as_it_runs(net.op[index]), Inferred()
        if all(name in self.specs for name in op.input):
            inputs = [self.specs[name] for name in op.input]
            try:
                operator = instantiate(net, index)
                inferred = Inferred(operator, inputs, _infer(operator, inputs, self._guessed) or ())
            except Exception as error:
                inferred = Inferred(error=blame(error, op, net.name, inputs))
        is_guess = bool(op.input) and op.input[0] in self._guessed
        for name in op.output:
            self.specs.pop(name, None)
            self._guessed.discard(name)
        self.specs.update(zip(op.output, inferred.outputs))
        self._guessed.update(op.output if is_guess else ())
        return inferred


def infer_specs(
    nets: Iterable[NetDef], given: Mapping[str, Spec], untyped: Collection[str] = ()
) -> dict[str, Spec]:
    """Each tensor's spec after the nets, where it follows from the given ones.

    An operator that rejects its inputs gives a warning, and its outputs stay unknown.
    """
    tracker = ShapeTracker(given, untyped)
    for net in nets:
        for index in range(len(net.op)):
            if error := tracker.step(net, index).error:
                warn(str(error))
    return {name: spec for name, spec in tracker.specs.items() if spec.dtype != OPAQUE.dtype}


def given_specs(shapes: Mapping[Any, Any]) -> tuple[dict[str, Spec], set[str]]:
    """The specs of blobs that are given as shapes or as arrays, and those that state no dtype."""
    require(isinstance(shapes, Mapping), 'Give the shapes as a dict, like {"data": (1, 3, 8, 8)}.')
    specs, untyped = dict[str, Spec](), set[str]()
    for blob, shape in shapes.items():
        name = blob_name(blob)
        if isinstance(shape, Spec | np.ndarray | np.generic):
            specs[name] = Spec.of(shape if isinstance(shape, Spec) else np.asarray(shape))
        elif isinstance(shape, Int8Tensor):
            specs[name] = shape.spec
        elif isinstance(shape, Sequence) and all(isinstance(size, Integral) for size in shape):
            specs[name] = Spec(tuple(map(int, shape)))
            untyped.add(name)
        else:
            raise Error(f'For "{name}", give a tuple of sizes or an array, not {shape!r:.80}.')
        specs[name].check_limits()
    return specs, untyped


def _infer(op: Operator, inputs: list[Spec], guessed: set[str]) -> tuple[Spec, ...] | None:
    """The output specs. Guessed dtypes are changed to suit the schema, or tried as integers."""
    as_wanted, as_integers = list(inputs), list(inputs)
    for index, (name, spec) in enumerate(zip(op.input_names, inputs)):
        wanted = op.schema().input_at(index).elements
        if name not in guessed or wanted is None:
            continue
        if kind_of(spec.dtype) not in wanted.kinds:
            quantization = Quantization(1.0, 0) if wanted.is_quantized else None
            suited = Spec(spec.shape, np.dtype(wanted.conversion), None, quantization)
            as_wanted[index] = as_integers[index] = suited
        elif index > 0 and "i" in wanted.kinds and not wanted.alike:
            as_integers[index] = Spec(spec.shape, INT32)
    try:
        return op.output_specs(as_wanted)
    except Error:
        return op.output_specs(as_integers)
