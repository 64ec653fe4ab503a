"""RNN, GRU and LSTM, as a RecurrentNetwork for each direction."""

from blobgraph.errors import require
from blobgraph.graph.spec import INT64
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _part(n: Node, weights: Value, direction: int) -> str:
    return n("DropAxes", n("StridedSlice", weights, [direction], [direction + 1]), [0])


class _Cell:
    """One direction. `step` adds the operators that lead from its states to the next ones."""

    def __init__(self, n: Node, direction: int, r: Value, b: Value | None, p: Value | None) -> None:
        self.n, defaults = n, _ACTIVATIONS[n.type]
        named = [name.decode().capitalize() for name in n["activations"] or ()] or defaults * 2
        self.functions = named[direction * len(defaults) :][: len(defaults)]
        is_plain = {*self.functions} <= {"Relu", "Sigmoid", "Tanh"}
        require(is_plain and len(self.functions) == len(defaults), f"it uses {named}")
        require(not n["input_forget"], "it couples its input and forget gates")
        self.weights = [_part(n, r, direction)]
        self.bias = self.inner_bias = None
        self.peepholes = n.several(3, "Split", _part(n, p, direction), axis=0) if p else []
        if n.type == "GRU":
            *gates, new = n.several(3, "Split", self.weights[0], axis=0)
            self.weights = [n.join(*gates), new]
        if b:
            outer, inner = n.several(2, "Split", _part(n, b, direction), axis=0)
            if n["linear_before_reset"]:
                *gates, self.inner_bias = n.several(3, "Split", inner, axis=0)
                inner = n.join(*gates, n("ZerosLike", self.inner_bias))
            self.bias = n("Add", outer, inner)

    @property
    def parameters(self) -> list[str]:
        return [*self.weights, *self.peepholes, *filter(None, [self.inner_bias])]

    def _applied(self, function: int, x: str) -> str:
        n, limit = self.n, self.n["clip"]
        is_clipped = limit is not None and function < 2
        return n(self.functions[function], n("Clip", x, min=-limit, max=limit) if is_clipped else x)

    def _times(self, state: str, weights: int = 0) -> str:
        return self.n("BatchMatMul", state, self.weights[weights], trans_b=1, broadcast=1)

    def step(self, x: str, h: str, *c: str) -> list[str]:
        if self.n.type == "GRU":
            return [self._gated(x, h)]
        sums = self.n("Add", self._times(h), x)
        return self._with_memory(sums, *c) if c else [self._applied(0, sums)]

    def _gated(self, x: str, h: str) -> str:
        n = self.n
        *outer, new = n.several(3, "Split", x, axis=2)
        inner = n.several(2, "Split", self._times(h), axis=2)
        update, reset = (self._applied(0, n("Add", *terms)) for terms in zip(outer, inner))
        if n["linear_before_reset"]:
            term = self._times(h, 1)
            term = n("Mul", reset, n("Add", term, self.inner_bias) if self.inner_bias else term)
        else:
            term = self._times(n("Mul", reset, h), 1)
        new = self._applied(1, n("Add", new, term))
        return n("Add", new, n("Mul", update, n("Sub", h, new)))

    def _with_memory(self, sums: str, c: str) -> list[str]:
        n = self.n
        *gates, new = n.several(4, "Split", sums, axis=2)

        def gate(at: int, memory: str) -> str:
            peeped = [n("Mul", memory, weights) for weights in self.peepholes[at : at + 1]]
            return self._applied(0, n("Add", gates[at], *peeped) if peeped else gates[at])

        c = n("Add", n("Mul", gate(2, c), c), n("Mul", gate(0, c), self._applied(1, new)))
        return [n("Mul", gate(1, c), self._applied(2, c)), c]


def _run(n: Node, cell: _Cell, sequences: list[str], initial: list[str]) -> list[str]:
    """The first state at all steps, and each at the last. A second sequence marks real steps."""
    slices, olds = ([n.net.fresh() for _ in some] for some in (sequences, initial))
    with n.net.nested("step") as step:
        news = cell.step(slices[0], *olds)
        for is_real in slices[1:]:
            news = [n("Select", is_real, new, old) for new, old in zip(news, olds)]
    states, inputs = [n.net.fresh() for _ in olds], [*sequences, *initial, *cell.parameters]
    outputs = [n.net.fresh() for _ in range(len(olds) + 2)]
    n.net.add(
        "RecurrentNetwork",
        inputs,
        outputs,
        step_net=step,
        timestep=n.net.fresh(),
        recurrent_states=states,
        initial_recurrent_state_ids=range(len(sequences), len(sequences) + len(olds)),
        link_internal=[*olds, *news, *slices],
        link_external=[*states, *states, *sequences],
        link_offset=[0] * len(olds) + [1] * len(news) + [0] * len(slices),
        alias_src=[states[0], *states],
        alias_dst=outputs[:-1],
        alias_offset=[1] + [-1] * len(states),
        param=range(len(inputs) - len(cell.parameters), len(inputs)),
        outputs_with_grads=range(len(outputs) - 1),
    )
    return outputs[:-1]


@imports("GRU LSTM RNN")
def recurrent(n: Node, x: Value, w: Value, r: Value, *others: Value | None) -> list[Operand]:
    b, lengths, *given, p = (*others, *[None] * 5)[:5]
    n.ignore("hidden_size")  # the weights tell it

    def by_time(x: Operand) -> str:
        return n("Transpose", x, axes=[1, 0, 2]) if n["layout"] else n.net.blob(x)

    steps, masks = by_time(x), []
    if lengths:
        counter = n("AddAxes", n("Range", n.size(steps, 0)), [1])
        masks = [n("AddAxes", n("LT", counter, n.cast(lengths, INT64)), [2])]
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    require(n["direction"] in ways, "it has no valid direction")
    results = []
    for direction, is_reverse in enumerate(ways[n["direction"]]):

        def in_order(x: str, is_reverse: bool = is_reverse) -> str:
            if not is_reverse:
                return x
            return n("ReverseSequences", x, lengths) if lengths else n.flipped(x, 0)

        cell = _Cell(n, direction, r, b, p)
        sums = n("BatchMatMul", in_order(steps), _part(n, w, direction), trans_b=1, broadcast=1)
        initial = [
            n("Gather", by_time(state), [direction])
            if state
            else n.full(n.size(r, 2), n.number(0), x.dtype)
            for state in given[: 1 + (n.type == "LSTM")]
        ]
        y, *lasts = _run(n, cell, [n("Add", sums, cell.bias) if b else sums, *masks], initial)
        if lengths:  # as in ONNX Runtime, a sequence without steps ends in zeros
            y = n("Select", masks[0], y, n.number(0))
            has_steps = n("AddAxes", n("GT", n.cast(lengths, INT64), 0), [1])
            lasts = [n("Select", has_steps, last, n.number(0)) for last in lasts]
        results.append([n("AddAxes", in_order(y), [1]), *lasts])
    y, *lasts = (n.join(*parts, axis=int(not at)) for at, parts in enumerate(zip(*results)))
    return [n("Transpose", y, axes=[2, 0, 1, 3]) if n["layout"] else y, *map(by_time, lasts)]
