"""Reading RecurrentNetwork's arguments, which tie its blobs to those of the step net."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from blobgraph.compiler.expansion import infer_in_turn
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import BOOL, INT32, Spec
from blobgraph.ops.common import expect_rank
from blobgraph.ops.loops.hoisting import live_part
from blobgraph.ops.loops.scan import Carry
from blobgraph.ops.loops.step import Step
from blobgraph.ops.recurrent.initial_states import state_spec
from blobgraph.proto.caffe2_pb2 import NetDef

Span = Literal["all", "last", "with initial"]
_SPANS: dict[int, Span] = {1: "all", -1: "last", 0: "with initial"}


class Output(NamedTuple):
    state: int
    span: Span


class Saving(NamedTuple):
    """How the backward pass comes by the step's values that it reads."""

    saved: list[str]
    """Stacked by the forward pass, and packed into its last output."""
    known: list[str]
    """Lists of integers that follow from shapes."""
    from_outputs: dict[str, int]
    recomputed: list[Operator]


class Linked(Operator, abstract=True):
    """What RecurrentNetwork and its gradient share."""

    step_net: NetDef
    recurrent_states: tuple[str, ...] = ()
    initial_recurrent_state_ids: tuple[int, ...] = ()
    link_internal: tuple[str, ...] = ()
    link_external: tuple[str, ...] = ()
    link_offset: tuple[int, ...] = ()
    link_window: tuple[int, ...] = ()
    alias_src: tuple[str, ...] = ()
    alias_dst: tuple[str, ...] = ()
    alias_offset: tuple[int, ...] = ()
    timestep: str = "timestep"
    param: tuple[int, ...] = ()
    outputs_with_grads: tuple[int, ...] = ()
    recompute_blobs_on_backward: tuple[str, ...] = ()
    forward_inputs: tuple[str, ...] = ()
    forward_outputs: tuple[str, ...] = ()
    """The names by which the other arguments know the forward blobs, if those now have others."""

    def read_links(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """It takes the forward operator's blobs, without the last output."""
        self._check_arguments(len(inputs))
        places = {name: at for at, name in enumerate(inputs)}
        self.outer = [n if places[n] == at else f"{n}#{at}" for at, n in enumerate(inputs)]
        """A name of its own for each input."""
        self.sequences: dict[str, str] = {}
        """For each of the step's blobs that is a slice of an input, that input."""
        linked: dict[tuple[str, int], str] = {}
        for inner, outer, offset in zip(self.link_internal, self.link_external, self.link_offset):
            if outer in self.recurrent_states:
                require(
                    offset in (0, 1) and linked.setdefault((outer, offset), inner) == inner,
                    f'The state "{outer}" takes one link with the offset 0, and one with 1.',
                )
            else:
                require(
                    outer in inputs and offset == 0,
                    f'"{inner}" must be linked to a state, or with the offset 0 to an input.',
                )
                self.sequences[inner] = self.outer[inputs.index(outer)]
        for state in self.recurrent_states:
            require((state, 1) in linked, f'The state "{state}" needs a link with the offset 1.')
        olds = [linked.get((state, 0), f"{state}@unread") for state in self.recurrent_states]
        news = [linked[state, 1] for state in self.recurrent_states]
        own = [self.timestep, *self.sequences, *olds]
        require(len({*own}) == len(own), "A blob of its step net is linked twice.")
        self.step = Step(self.step_net, {*own, *self.outer}, news, self._seed)
        for name in self.step.overwritten:
            require(name in own, f'Its step net must not overwrite the input "{name}".')
        initial = [self.outer[at] for at in self.initial_recurrent_state_ids]
        self.states = list(map(Carry, olds, self.step.outputs, initial))
        self.invariants = [name for name in self.outer if name not in own]
        self.spans = [self._span_of(name) for name in outputs]

    def _check_arguments(self, inputs: int) -> None:
        for first, *others in (
            ("link_internal", "link_external", "link_offset"),
            ("alias_src", "alias_dst", "alias_offset"),
            ("recurrent_states", "initial_recurrent_state_ids"),
        ):
            for other in others:
                is_even = len(getattr(self, first)) == len(getattr(self, other))
                require(is_even, f"{other} must have as many entries as {first}.")
        for name in "initial_recurrent_state_ids", "param":
            is_valid = all(0 <= at < inputs for at in getattr(self, name))
            require(is_valid, f"{name} must hold positions among the {inputs} inputs.")
        require({*self.link_window} <= {1}, "A link_window other than 1 is not supported.")

    def _span_of(self, output: str) -> Output:
        aliases = dict(zip(self.alias_dst, zip(self.alias_src, self.alias_offset)))
        state, offset = aliases.get(output, (output, 0))
        require(
            state in self.recurrent_states and offset in _SPANS,
            f'The output "{output}" must be a state, or its alias with the offset 0, 1 or -1.',
        )
        return Output(self.recurrent_states.index(state), _SPANS[offset])

    def step_specs(self, outside: dict[str, Spec]) -> dict[str, Spec]:
        """The specs of all values within a step."""
        clock = outside[self.outer[0]]
        expect_rank("The input sequence, which is [time, batch, ...],", clock, 2)
        specs = {name: outside[name] for name in self.invariants}
        specs[self.timestep] = Spec((1,), INT32)
        for inner, outer in self.sequences.items():
            require(
                outside[outer].shape[:1] == clock.shape[:1],
                f'"{outer}" must have {clock.shape[0]} steps, like the first input.',
            )
            specs[inner] = outside[outer].with_shape(1, *outside[outer].shape[1:])
        for state in self.states:
            specs[state.name] = state_spec(state.initial, outside[state.initial], clock)
        infer_in_turn(self.step.ops, specs)
        for old, new, _ in self.states:
            require(
                Spec.of(specs[new]) == specs[old],
                f'A step turns the state "{old}", which is {specs[old]}, into "{new}", which is '
                f"{specs[new]}. They must be alike.",
            )
        return specs

    @property
    def differentiated(self) -> list[str]:
        """The inputs that get a gradient, in the order of the gradient operator's outputs."""
        return [self.outer[at] for at in (0, *self.param, *self.initial_recurrent_state_ids)]

    def saving(self, specs: dict[str, Spec], packed: Spec) -> Saving:
        """The same for both operators, whichever outputs the loss depends on."""
        ops, terms = self.step.gradient(self.step.outputs)
        wanted = {*self.differentiated, *(state.name for state in self.states)}
        wanted.update(inner for inner, outer in self.sequences.items() if outer in wanted)
        roots = [term for name in wanted for term in terms.get(name, ())]
        needed = {name for op in live_part(ops, roots) for name in op.input_names}
        whole = {
            self.states[s].next: at for at, (s, span) in enumerate(self.spans) if span == "all"
        }
        saving = Saving([], [], {}, [])
        for op in reversed(self.step.ops):
            read = [name for name in op.output_names if name in needed]
            stored = [name for name in read if specs[name].known is None and name not in whole]
            if op.is_pure and any(
                specs[name].dtype != packed.dtype
                or {name, name.rpartition("@")[0]}.intersection(self.recompute_blobs_on_backward)
                for name in stored
            ):
                saving.recomputed.insert(0, op)
                needed.update(op.input_names)
                continue
            saving.saved.extend(stored)
            saving.known.extend(name for name in read if specs[name].known is not None)
            saving.from_outputs.update((name, whole[name]) for name in read if name in whole)
        saving.saved.extend(state.name for state in self.states if state.name in needed)
        for name in saving.saved:
            require(
                specs[name].dtype in (packed.dtype, BOOL),
                f'The backward pass needs "{name}", but can keep no {specs[name].dtype} beside '
                f"{packed.dtype}. Pass it in as a sequence, or set forward_only.",
            )
        return saving
