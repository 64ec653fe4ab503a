"""A step net, in which every value gets a name of its own, and its backward pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from blobgraph.autograd import differentiate
from blobgraph.compiler.expansion import make
from blobgraph.errors import require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import find_origin, record_origin
from blobgraph.ops.loops.hoisting import split_gradient
from blobgraph.ops.nn.dense import FCGradient
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef


def _written_once(ops: Iterable[OperatorDef], taken: set[str]) -> dict[str, str]:
    """Rename in place the outputs whose names are taken. Returns each blob's last name."""
    latest: dict[str, str] = {}
    for op in ops:
        origin = find_origin(op)
        op.input[:] = [latest.get(name, name) for name in op.input]
        for index, name in enumerate(op.output):
            latest[name] = op.output[index] = f"{name}@{len(taken)}" if name in taken else name
            taken.add(latest[name])
        if origin:
            record_origin(op, origin=origin)
    return latest


def seed_of(name: str) -> str:
    return f"{name}@seed"


class StepGradient(NamedTuple):
    ops: list[Operator]
    """They read the step's values, and `seed_of` each new state."""
    terms: dict[str, list[str]]
    """For each input that has a gradient, the values that add up to it."""


class Step:
    """`outputs` are the blobs that hold the new states. `inputs` are all that it may read."""

    def __init__(
        self,
        net: NetDef,
        inputs: Collection[str],
        outputs: Sequence[str],
        seed: Sequence[int] | None,
    ) -> None:
        read = read_before_written(net.op)
        written = {name for op in net.op for name in op.output}
        for name in [*read, *(name for name in outputs if name not in written)]:
            require(name in inputs, f'Its step net reads "{name}". Add that to its inputs.')
        self.inputs, self.overwritten = inputs, [name for name in read if name in written]
        self._net, self._names = NetDef(op=net.op), set(inputs)
        self._net.device_option.CopyFrom(net.device_option)
        latest = _written_once(self._net.op, self._names)
        self.outputs: list[str] = []
        for name in outputs:
            value = latest.get(name, name)
            if value in inputs or value in self.outputs:  # each state needs a gradient of its own
                copy = self._net.op.add(type="Copy", input=[value], output=[value])
                value = _written_once([copy], self._names)[value]
            self.outputs.append(value)
        if seed is not None and not net.device_option.HasField("random_seed"):
            self._net.device_option.random_seed = hash(tuple(seed)) % 2**32
        self.ops = [instantiate(self._net, index) for index in range(len(self._net.op))]
        self._gradients: dict[tuple[str, ...], StepGradient] = {}

    def gradient(self, outputs: Iterable[str]) -> StepGradient:
        """Given the gradients of these of its `outputs`. It is worked out only once."""
        if (seeded := tuple(outputs)) not in self._gradients:
            self._gradients[seeded] = self._differentiate(seeded)
        return self._gradients[seeded]

    def _differentiate(self, outputs: Sequence[str]) -> StepGradient:
        net = NetDef(op=self._net.op)
        seeds = {name: seed_of(name) for name in outputs}
        net.external_input.extend(seeds.values())  # so that nothing overwrites them
        gradients = differentiate(net, seeds)
        del net.op[: len(self.ops)]
        latest = _written_once(net.op, {*self._names, *seeds.values()})
        ops: list[Operator] = []
        for op in (instantiate(net, index) for index in range(len(net.op))):
            ops += split_gradient(op) if isinstance(op, FCGradient) else [op]
        sums = {op.output_names[0]: op.input_names for op in ops if op.definition.type == "Sum"}
        terms = {}
        for name, gradient in gradients.items():
            if name not in self.inputs:
                continue
            if isinstance(gradient, str):
                terms[name] = _terms(latest.get(gradient, gradient), sums)
            else:
                terms[name] = [f"{name}@dense"]
                parts = [latest.get(part, part) for part in gradient]
                ops.append(make("SparseToDense", [*parts, name], terms[name]))
        return StepGradient(ops, terms)


def _terms(name: str, sums: Mapping[str, Sequence[str]]) -> list[str]:
    return [term for part in sums[name] for term in _terms(part, sums)] if name in sums else [name]
