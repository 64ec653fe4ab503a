"""RecurrentNetwork and its gradient, each of which expands into a scan."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from blobgraph.autograd import Backward
from blobgraph.compiler.expansion import Composite, Expansion, make
from blobgraph.compiler.packs import Pack, Unpack
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.loops.backward import BackwardScan
from blobgraph.ops.loops.hoisting import hoist
from blobgraph.ops.loops.scan import Carry, Known, Scan, final, stacked
from blobgraph.ops.recurrent.initial_states import InitialState, InitialStateGradient
from blobgraph.ops.recurrent.links import Linked, Span
from blobgraph.proto.arguments import set_argument
from blobgraph.proto.caffe2_pb2 import OperatorDef


class _Recurrent(Linked, Composite):
    def stack_sequences(self, e: Expansion) -> None:
        for inner, outer in self.sequences.items():
            e.add("ExpandDims", outer, to=stacked(inner), dims=[1])


class RecurrentNetwork(_Recurrent):
    """Runs `step_net` once for each step of a sequence that is [time, batch, ...].

    `recurrent.recurrent_net` works out its arguments. The outputs are states, at all steps or at
    the last. The last output holds what the backward pass needs, if there are `outputs_with_grads`.
    """

    outputs = "output more*"

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        super().__init__(definition, seed)
        names = self.forward_inputs or self.input_names, self.forward_outputs or self.output_names
        counts = [len(self.input_names), len(self.output_names)]
        require(
            [*map(len, names)] == counts, "forward_inputs and _outputs must name all its blobs."
        )
        self._own_names = names
        self.read_links(names[0], names[1][:-1])
        self.is_pure = all(op.is_pure for op in self.step.ops)  # type: ignore[misc]

    def expand(self, *inputs: Spec) -> Expansion:
        e, clock = Expansion(self.outer, inputs), self.outer[0]
        specs = self.step_specs(e.specs)
        saved = self.saving(specs, inputs[0]).saved if self.outputs_with_grads else []
        self.stack_sequences(e)
        carries = [s._replace(initial=e.add(InitialState, s.initial, clock)) for s in self.states]
        results = [carries[state].next for state, span in self.spans if span != "last"] + saved
        steps = inputs[0].shape[0]
        scan = Scan(steps, self.timestep, [*self.sequences], carries, self.step.ops, results, specs)
        e.extend(hoist(scan))
        e.outputs = [_output(e, carries[state], span) for state, span in self.spans]
        e.outputs.append(e.add(Pack, clock, *map(stacked, saved)))
        return e

    def run(self, sequence: Floats, *others: Array) -> Arrays:
        return self.run_expanded(sequence, *others)

    def renamed(self, inputs: Sequence[str], outputs: Sequence[str]) -> OperatorDef:
        definition = super().renamed(inputs, outputs)
        for argument in zip(("forward_inputs", "forward_outputs"), self._own_names):
            set_argument(definition, *argument)
        return definition

    def gradient(self, g: Backward) -> None:
        require(
            self.outputs_with_grads,
            "It has no gradient, since it was made with forward_only or no outputs_with_grads.",
        )
        inputs, outputs = range(len(self.input_names)), range(len(self.output_names))
        given = [at for at in outputs[:-1] if g.has_output_gradient(at)]
        wanted = [0, *self.param, *self.initial_recurrent_state_ids]
        g.add(
            "RecurrentNetworkGradient",
            [*map(g.output_gradient, given), *map(g.input, inputs), *map(g.output, outputs)],
            [
                g.temporary(f"_{self.input_names[at]}_grad_again")
                if at in wanted[:place]
                else g.input_gradient(at)
                for place, at in enumerate(wanted)
            ],
            outputs_with_grads=given,
            forward_inputs=self._own_names[0],
            forward_outputs=self._own_names[1],
        )


def _output(e: Expansion, state: Carry, span: Span) -> str:
    if span == "last":
        return final(state.name)
    steps = e.add("Squeeze", stacked(state.next), dims=[1])
    if span == "all":
        return steps
    e.extend([make("Concat", [state.initial, steps], [f"{steps}+", f"{steps}+sizes"], axis=0)])
    return f"{steps}+"


class RecurrentNetworkGradient(_Recurrent):
    """The gradients of RecurrentNetwork's sequence, its inputs in `param` and its initial states.

    It takes the gradients of `outputs_with_grads`, and then all the forward inputs and outputs. It
    differentiates `step_net` itself, and does not read Caffe2's `backward_step_net`.
    """

    outputs = "dsequence dothers*"

    def __init__(self, definition: OperatorDef, seed: Sequence[int] | None = None) -> None:
        super().__init__(definition, seed)
        names = self.input_names[len(self.outputs_with_grads) :]
        count = sum(name in (*self.alias_dst, *self.recurrent_states) for name in {*names}) + 1
        inputs = self.forward_inputs or names[:-count]
        outputs = self.forward_outputs or names[-count:]
        require(
            inputs
            and len(inputs) + len(outputs) == len(names)
            and all(0 <= at < len(outputs) - 1 for at in self.outputs_with_grads),
            "It takes the gradients of outputs_with_grads, then the forward inputs and outputs.",
        )
        self.read_links(inputs, outputs[:-1])
        wanted = len(self.differentiated)
        require(len(self.output_names) == wanted, f"It has {wanted} outputs.")

    def run(self, dy: Floats, *others: Array) -> Arrays:
        return self.run_expanded(dy, *others)

    def expand(self, *inputs: Spec) -> Expansion:
        given = [f"<gradient {place}>" for place in range(len(self.outputs_with_grads))]
        outputs = [f"<output {at}>" for at in range(len(self.spans))]
        e, clock = Expansion([*given, *self.outer, *outputs, "<saved>"], inputs), self.outer[0]
        specs = self.step_specs(e.specs)
        steps = e.specs[clock].shape[0]
        for name, at in [*zip(given, self.outputs_with_grads), *zip(outputs, range(len(outputs)))]:
            index, span = self.spans[at]
            length = {"all": steps, "last": 1, "with initial": steps + 1}[span]
            shape = (length, *specs[self.states[index].name].shape[1:])
            expect_shape(f"The output {at}, like its gradient,", e.specs[name], shape)

        saving = self.saving(specs, e.specs[clock])
        stacks = {stacked(n): specs[n].with_shape(steps, *specs[n].shape) for n in saving.saved}
        e.extend([Unpack("<saved>", stacks), *(Known(name, specs[name]) for name in saving.known)])
        self.stack_sequences(e)
        for name, at in saving.from_outputs.items():
            e.add("ExpandDims", outputs[at], to=stacked(name), dims=[1])
        sequences = [*self.sequences, *saving.saved, *saving.from_outputs]
        scan = Scan(steps, self.timestep, sequences, [], saving.recomputed, [], specs, reverse=True)

        parts: dict[tuple[int, Span], list[str]] = defaultdict(list)
        for name, at in zip(given, self.outputs_with_grads):
            parts[self.spans[at]].append(name)
        step_ops, terms = self.step.gradient(self.step.outputs)
        backward, totals = BackwardScan(e, scan, terms), defaultdict[str, list[str]](list)
        for index, state in enumerate(self.states):
            own = (parts[index, span] for span in get_args(Span))
            totals[state.initial] += self._add_state(e, backward, state, *own)
        backward.add_step(step_ops)
        for inner, outer in self.sequences.items():
            if outer in self.differentiated and (stack := backward.add_sequence(inner)):
                totals[outer].append(backward.add_after("Squeeze", stack, dims=[1]))
        for name in self.invariants:
            if name in self.differentiated:
                totals[name] += backward.add_invariant(name)
        backward.finish()
        e.outputs = [e.total(totals[name], like=name) for name in self.differentiated]
        return e

    def _add_state(
        self, e: Expansion, backward: BackwardScan, state: Carry, *gradients: list[str]
    ) -> list[str]:
        """Given its outputs' gradients for each span, return the terms of its initial value's."""
        of_steps, of_last, of_whole = gradients
        of_steps = of_steps + [e.add("Slice", d, starts=[1], ends=[-1]) for d in of_whole]
        stack = e.add("ExpandDims", e.total(of_steps, like=""), dims=[1]) if of_steps else ""
        like = "" if of_last else e.add(InitialState, state.initial, self.outer[0])
        parts = [backward.add_state(state, e.total(of_last, like), stack)]
        parts += [e.add("Slice", d, starts=[0], ends=[1]) for d in of_whole]
        return [backward.add_after(InitialStateGradient, part, state.initial) for part in parts]
