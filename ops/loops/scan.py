"""A scan: a loop over time that reads sequences, carries states, and stacks its results."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from blobgraph.compiler.expansion import flops_of, run_in_turn
from blobgraph.errors import require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.spec import INT32, Array, Spec
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.sizes import Size, replaced


def stacked(name: str) -> str:
    """The name, outside a loop, of a value at all steps. It has time as an added first axis."""
    return f"{name}[:]"


def final(name: str) -> str:
    """The name, outside a loop, of what a carry holds in the end."""
    return f"{name}[end]"


class Carry(NamedTuple):
    """A value that each step hands to the following one. All three names have one spec."""

    name: str
    """What a step reads."""
    next: str
    """The value of the step that the following one reads under that name."""
    initial: str
    """The value outside the loop that the first step reads, or "" if no step reads the carry."""


@dataclasses.dataclass(frozen=True)
class Scan:
    """Whatever else the body reads is invariant, and has the same name outside."""

    steps: int
    counter: str
    """The step's position in the sequences, as one int32."""
    sequences: list[str]
    """Step t reads each of these from `stacked(name)[t]`."""
    carries: list[Carry]
    body: list[Operator]
    """The operators of a step, in order. No name is written twice."""
    results: list[str]
    """Step t writes each of these to `stacked(name)[t]`."""
    specs: dict[str, Spec]
    """Of the values within a step, which are the same in all steps."""
    reverse: bool = False
    """Whether t runs down to 0."""
    condition: str = ""
    """A carry that ends the loop if a step makes it false. The rest of the stacks is then junk."""

    @property
    def varying(self) -> set[str]:
        """The names that are not invariant."""
        written = (name for op in self.body for name in op.output_names)
        return {self.counter, *self.sequences, *(carry.name for carry in self.carries), *written}

    @property
    def invariants(self) -> list[str]:
        read = read_before_written(op.definition for op in self.body)
        names = dict.fromkeys([*read, *self.results, *(carry.next for carry in self.carries)])
        varying = self.varying
        return [name for name in names if name not in varying]


class Loop(Operator, abstract=True):
    """A scan as an operator.

    It reads the stacked sequences, the carries' initial values and the invariants. It writes the
    stacked results and the carries' final values.
    """

    outputs = "results*"

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        initial = [carry.initial for carry in scan.carries if carry.initial]
        inputs = [*map(stacked, scan.sequences), *initial, *scan.invariants]
        outputs = [*map(stacked, scan.results), *(final(carry.name) for carry in scan.carries)]
        super().__init__(OperatorDef(type="Loop", input=inputs, output=outputs))
        self.is_pure = all(op.is_pure for op in scan.body)  # type: ignore[misc]

    def with_sizes(self, replace: Callable[[Size], Any]) -> "Loop":
        steps, specs = replaced((self.scan.steps, self.scan.specs), replace)
        return Loop(dataclasses.replace(self.scan, steps=steps, specs=specs))

    def _stacks(self) -> list[Spec]:
        specs = (self.scan.specs[name] for name in self.scan.results)
        return [spec.with_shape(self.scan.steps, *spec.shape) for spec in specs]

    def infer(self, *inputs: Spec) -> Specs:
        """The lowering hands values on as bytes, so their dtypes must agree."""
        scan, outside = self.scan, dict(zip(self.input_names, inputs))
        handed = [(name, outside[stacked(name)]) for name in scan.sequences]
        handed += [(carry.name, scan.specs[carry.next]) for carry in scan.carries]
        handed += [(carry.name, outside[carry.initial]) for carry in scan.carries if carry.initial]
        for name, given in handed:
            require(
                given.dtype == scan.specs[name].dtype,
                f'"{name}" is {scan.specs[name].dtype} in a step, but gets {given.dtype}. Give the '
                "states, their first values and their gradients one dtype.",
            )
        return self._stacks() + [Spec.of(scan.specs[carry.name]) for carry in scan.carries]

    def flops(self, *inputs: Spec) -> int:
        return self.scan.steps * flops_of(self.scan.body, self.scan.specs)

    def run(self, *inputs: Array) -> Arrays:
        scan, steps = self.scan, range(self.scan.steps)
        outside = dict(zip(self.input_names, inputs))
        stacks = [np.empty(spec.shape, spec.dtype) for spec in self._stacks()]
        values = {name: outside[name] for name in scan.invariants}
        carried = {carry.name: outside[carry.initial] for carry in scan.carries if carry.initial}
        for t in reversed(steps) if scan.reverse else steps:
            values |= carried | {name: outside[stacked(name)][t, ...] for name in scan.sequences}
            values[scan.counter] = np.array([t], INT32)
            run_in_turn(scan.body, values, scan.specs)
            for stack, name in zip(stacks, scan.results):
                stack[t] = values[name]
            carried = {carry.name: values[carry.next] for carry in scan.carries}
            if scan.condition and not carried[scan.condition]:
                break
        return [*stacks, *carried.values()]


class Known(Operator, abstract=True):
    """A list of integers that follows from shapes."""

    def __init__(self, name: str, spec: Spec) -> None:
        self._spec = spec
        super().__init__(OperatorDef(type="Known", output=[name]))

    def infer(self) -> Spec:
        return self._spec

    def run(self) -> Array:
        return np.array(self._spec.known, self._spec.dtype).reshape(self._spec.shape)
