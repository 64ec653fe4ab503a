"""Adding up the gradients that reach one blob."""

from collections.abc import Callable
from typing import NamedTuple

from blobgraph.autograd.tape import Gradient, Sparse, Symbol, Tape
from blobgraph.graph.definitions import SLICES
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import OperatorDef


class Contribution(NamedTuple):
    gradient: Gradient
    is_own: bool
    """False for another blob's gradient that was passed on, and so must not be renamed."""


def densify(tape: Tape, sparse: Sparse, like: Symbol, name: str, forward: OperatorDef) -> Symbol:
    dense = Symbol(name)
    tape.add(OperatorDef(type="SparseToDense"), [*sparse, like], [dense], forward)
    return dense


def accumulate(
    tape: Tape,
    blob: str,
    parts: list[Contribution],
    recall_shape: Callable[[], Symbol],
    forward: OperatorDef,
) -> Gradient:
    """The sum of the parts, which is sparse only if all of them are."""
    if len(parts) == 1:
        return parts[0].gradient
    sparse = [part.gradient for part in parts if isinstance(part.gradient, Sparse)]
    if len(sparse) == len(parts):
        return _join(tape, blob, sparse, forward)
    terms, own = [], []
    for gradient, is_own in parts:
        if isinstance(gradient, Sparse):
            gradient, is_own = (
                densify(tape, gradient, recall_shape(), f"{blob}_grad", forward),
                True,
            )
        terms.append(gradient)
        if is_own:
            own.append(gradient)
    total = Symbol(own[0].name if own else f"{blob}_grad")
    for number, term in enumerate(own[1:]):
        term.name = f"_{term.name}_autosplit_{number}"
    if own:  # the sum overwrites the first of the blob's own parts, which Caffe2 lists first
        first = terms.index(own[0])
        terms[0], terms[first] = terms[first], terms[0]
    tape.add(OperatorDef(type="Sum"), terms, [total], forward)
    return total


def _join(tape: Tape, blob: str, parts: list[Sparse], forward: OperatorDef) -> Sparse:
    whole = Sparse(*(Symbol(f"{blob}_grad_{field}_concat") for field in Sparse._fields))
    for joined, pieces in zip(whole, zip(*parts)):
        op = OperatorDef(type="Concat", arg=[make_argument("axis", 0)], engine=SLICES)
        outputs = [joined, Symbol(f"{joined.name}_split")]
        tape.add(op, list(pieces), outputs, forward, controls=[parts[0].indices])
    return whole
