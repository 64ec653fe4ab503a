"""What an operator's gradient rule works with."""

from collections.abc import Callable, Sequence
from typing import Any

from blobgraph.autograd.accumulate import Contribution, densify
from blobgraph.autograd.tape import Gradient, Sparse, Symbol, Tape
from blobgraph.autograd.versions import History
from blobgraph.errors import Error
from blobgraph.graph.operator import Operator
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import OperatorDef


class Backward:
    """One operator's part of the backward pass. Inputs and outputs are given by position."""

    def __init__(
        self,
        op: Operator,
        index: int,
        incoming: Sequence[Gradient | None],
        history: History,
        tape: Tape,
    ) -> None:
        self._op, self._incoming, self._history, self._tape = op, list(incoming), history, tape
        self._reads, self._writes = history.reads[index], history.writes[index]
        self.unused = {i for i, gradient in enumerate(incoming) if gradient is not None}
        self.results: dict[int, Contribution] = {}

    def input(self, index: int, shape_only: bool = False) -> Symbol:
        return self._history.recall(self._reads[index], shape_only)

    def output(self, index: int = 0, shape_only: bool = False) -> Symbol:
        return self._history.recall(self._writes[index], shape_only)

    def has_output_gradient(self, index: int) -> bool:
        return self._incoming[index] is not None

    def output_gradient(self, index: int = 0) -> Symbol:
        """An output's dense gradient, which is zeros if the losses do not depend on it."""
        self.unused.discard(index)
        gradient, forward = self._incoming[index], self._op.definition
        if isinstance(gradient, Symbol):
            return gradient
        like, name = self.output(index, shape_only=True), f"{self._writes[index].blob}_grad"
        if gradient is None:
            dense = Symbol(name)
            self._tape.add(OperatorDef(type="ZerosLike"), [like], [dense], forward)
        else:
            dense = densify(self._tape, gradient, like, name, forward)
        self._incoming[index] = dense
        return dense

    def input_gradient(self, index: int) -> Symbol:
        """A new blob for an input's gradient, which the rule must then write."""
        symbol = Symbol(f"{self._reads[index].blob}_grad")
        self.results[index] = Contribution(symbol, is_own=True)
        return symbol

    def temporary(self, name: str) -> Symbol:
        return Symbol(name)

    def pass_on(self, index: int, gradient: Symbol) -> None:
        """Make an existing blob the gradient of an input."""
        self.results[index] = Contribution(gradient, is_own=False)

    def pass_on_sparse(self, index: int, indices: Symbol, values: Symbol) -> None:
        self.results[index] = Contribution(Sparse(indices, values), is_own=False)

    def ignore(self, *outputs: int) -> None:
        """Say that these outputs' gradients stop here on purpose."""
        self.unused.difference_update(outputs)

    def add(
        self,
        op_type: str,
        inputs: Sequence[Symbol],
        outputs: Sequence[Symbol],
        *,
        inherit: bool = True,
        **arguments: Any,
    ) -> None:
        """Add an operator. With `inherit`, the forward operator's arguments follow its own."""
        forward = self._op.definition
        op = OperatorDef(type=op_type, is_gradient_op=True)
        op.arg.extend(make_argument(name, value) for name, value in arguments.items())
        if inherit:
            op.arg.extend(forward.arg)
        if forward.HasField("engine"):
            op.engine = forward.engine
        self.append(op, inputs, outputs)

    def append(self, op: OperatorDef, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> None:
        """Add an operator that lacks only its inputs and outputs."""
        self._tape.add(op, list(inputs), list(outputs), self._op.definition)

    def emit(self, op_type: str, wiring: str, **arguments: Any) -> None:
        """`add`, with the blobs spelt by the forward operator's own names: "x w dy -> dw dx".

        `dx` is the gradient of `x`, and `x.shape` is `x` where only its shape is read. Optional
        inputs that the operator was not given are left out.
        """
        inputs, outputs = wiring.split("->")
        self.add(op_type, self.look_up(inputs), self.look_up(outputs), **arguments)

    def look_up(self, words: str) -> list[Symbol]:
        """The blobs for one side of a wiring."""
        return [symbol for word in words.split() for symbol in self._look_up(word)]

    def _look_up(self, word: str) -> list[Symbol]:
        name, shape_only = word.removesuffix(".shape"), word.endswith(".shape")
        schema = self._op.schema()
        inputs = [schema.input_at(i).name for i in range(len(self._reads))]
        outputs = [schema.output_at(i).name for i in range(len(self._writes))]
        ports = {port.name for port in schema.inputs + schema.outputs}
        if name in ports:
            return [self.input(i, shape_only) for i, n in enumerate(inputs) if n == name] + [
                self.output(i, shape_only) for i, n in enumerate(outputs) if n == name
            ]
        if name[0] == "d" and name[1:] in ports:
            return [self.input_gradient(i) for i, n in enumerate(inputs) if n == name[1:]] + [
                self.output_gradient(i) for i, n in enumerate(outputs) if n == name[1:]
            ]
        raise Error(
            f'Its gradient rule names "{word}", but it has only {", ".join(sorted(ports))}.'
        )


def via(op_type: str, wiring: str, **arguments: Any) -> Callable[[Any, Backward], None]:
    """The rule of an operator whose gradient is one other operator; see `Backward.emit`."""
    return lambda _, backward: backward.emit(op_type, wiring, **arguments)


def no_gradient(op: Any, backward: Backward) -> None:
    """The rule of an operator whose outputs count as constants."""
    backward.ignore(*range(len(op.output_names)))
