"""Rounds of a While loop as one operator, which expands into a scan; and its gradient."""

from collections.abc import Iterable, Sequence

from blobgraph.autograd import Backward
from blobgraph.autograd.nested import Body
from blobgraph.compiler.expansion import Composite, Expansion, infer_in_turn, make
from blobgraph.errors import require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.operator import Arrays
from blobgraph.graph.spec import BOOL, INT32, Array, Spec
from blobgraph.ops.loops.backward import BackwardScan
from blobgraph.ops.loops.scan import Carry, Known, Loop, Scan, final, stacked
from blobgraph.ops.loops.step import Step
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.dtypes import DataType

_DONE = "<rounds done>"


class _OfRounds(Composite):
    body: NetDef
    results: tuple[str, ...]
    """The body's blobs that outlast the loop."""
    condition: str

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        super().__init__(definition, seed)
        self.reads = read_before_written(self.body.op)
        self.step = Step(self.body, self.reads, self.results, seed)
        self.carries = [
            Carry(name, value, name) if name in self.reads else Carry(f"{name}@unread", value, "")
            for name, value in zip(self.results, self.step.outputs)
        ]
        self.saved = [carry.name for carry in self.carries if carry.initial]
        """The values of which the backward pass is given stacks."""
        self.saved += [name for op in self.step.ops for name in op.output_names]

    def run(self, *inputs: Array) -> Arrays:
        return self.run_expanded(*inputs)

    def step_specs(self, inputs: Sequence[Spec]) -> dict[str, Spec]:
        """The specs of all values in a round. Raises `Error` if they differ between rounds."""
        specs = {n: Spec.of(s) if n in self.results else s for n, s in zip(self.reads, inputs)}
        infer_in_turn(self.step.ops, specs)
        for name, value, _ in self.carries:
            spec = Spec.of(specs[value])
            require(specs.setdefault(name, spec) == spec, f'"{name}" changes its shape or dtype.')
        flag = specs[self.carries[self.results.index(self.condition)].name]
        require((flag.size, flag.dtype) == (1, BOOL), "The condition must be one boolean.")
        return specs


class Rounds(_OfRounds, internal=True):
    """Runs `body` until it makes `condition` false, but at most once for each element of `limit`.

    The other inputs are what the body reads. The outputs are its `results`, the number of rounds,
    and optionally a stack for each of `saved`.
    """

    outputs = "outputs*"
    is_pure = False

    def expand(self, *inputs: Spec) -> Expansion:
        e, specs = Expansion(["<limit>", *self.reads], inputs), self.step_specs(inputs[1:])
        zero = e.add("ConstantFill", shape=[], value=0, dtype=DataType.INT32)
        one = e.add("ConstantFill", shape=[], value=1, dtype=DataType.INT32)
        specs |= dict.fromkeys([_DONE, f"{_DONE}+", one], Spec((), INT32))
        carries = [*self.carries, Carry(_DONE, f"{_DONE}+", zero)]
        body = [*self.step.ops, make("Add", [_DONE, one], [f"{_DONE}+"])]
        saved = self.saved if len(self.output_names) > len(carries) else []
        flag = carries[self.results.index(self.condition)].name
        scan = Scan(inputs[0].size, "", [], carries, body, saved, specs, condition=flag)
        e.extend([Loop(scan)])
        e.outputs = [*(final(carry.name) for carry in carries), *map(stacked, saved)]
        return e

    def _reached_from(self, results: Iterable[str]) -> tuple[set[str], set[str]]:
        """The results and the reads that get a gradient in some round."""
        body, active = Body(self.body), set(results)
        while not active >= (sources := body.sources_of(active)).intersection(self.results):
            active |= sources.intersection(self.results)
        return active, sources

    def gradient(self, g: Backward) -> None:
        count = len(self.results)
        given = [at for at in range(count) if g.has_output_gradient(at)]
        active, sources = self._reached_from(self.results[at] for at in given)
        wanted = [name for name in self.reads if name in sources]
        g.ignore(*given)
        if wanted:
            g.add(
                "RoundsGradient",
                [
                    *map(g.output_gradient, given),
                    *map(g.input, range(1, len(self.input_names))),
                    *map(g.output, range(count + 1, len(self.output_names))),
                ],
                [g.input_gradient(1 + self.reads.index(name)) for name in wanted],
                given=[self.results[at] for at in given],
                active=sorted(active),
                wanted=wanted,
            )


class RoundsGradient(_OfRounds, internal=True):
    """The gradients of the reads that are `wanted`.

    It takes those of the `given` results, then the reads, then stacks of just the rounds that ran.
    """

    outputs = "gradients*"
    given: tuple[str, ...]
    active: tuple[str, ...]
    """The results that get a gradient in some round."""
    wanted: tuple[str, ...]

    def expand(self, *inputs: Spec) -> Expansion:
        given = {name: f"<gradient of {name}>" for name in self.given}
        e = Expansion([*given.values(), *self.reads, *map(stacked, self.saved)], inputs)
        specs = self.step_specs([e.specs[name] for name in self.reads])
        e.extend([Known(n, specs[n]) for n in self.saved if specs[n].known is not None])
        sequences = [name for name in self.saved if specs[name].known is None]
        scan = Scan(inputs[-1].shape[0], "", sequences, [], [], [], specs, reverse=True)
        states = {n: carry for n, carry in zip(self.results, self.carries) if n in self.active}
        step_ops, terms = self.step.gradient(state.next for state in states.values())
        backward = BackwardScan(e, scan, terms)
        totals = {
            name: [backward.add_state(state, given.get(name) or e.add("ZerosLike", name))]
            for name, state in states.items()
        }
        backward.add_step(step_ops)
        totals |= {name: backward.add_invariant(name) for name in self.wanted if name not in states}
        backward.finish()
        e.outputs = [e.total(totals[name], like=name) for name in self.wanted]
        return e
