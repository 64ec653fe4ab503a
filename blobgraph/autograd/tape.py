"""The backward pass before its blobs have names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from blobgraph.proto.caffe2_pb2 import OperatorDef


@dataclass(eq=False)
class Symbol:
    """One value, written once. For a new blob, `name` is only a preference until `naming` runs."""

    name: str


class Sparse(NamedTuple):
    indices: Symbol
    values: Symbol


Gradient: TypeAlias = Symbol | Sparse


def symbols_of(gradient: Gradient) -> tuple[Symbol, ...]:
    return gradient if isinstance(gradient, Sparse) else (gradient,)


class TapeEntry(NamedTuple):
    op: OperatorDef
    """The operator, still without its inputs and outputs."""
    inputs: list[Symbol]
    outputs: list[Symbol]
    forward: OperatorDef
    """The forward operator that it comes from."""
    controls: Sequence[Symbol] = ()


class Tape:
    def __init__(self) -> None:
        self.entries: list[TapeEntry] = []

    def add(
        self,
        op: OperatorDef,
        inputs: list[Symbol],
        outputs: list[Symbol],
        forward: OperatorDef,
        controls: Sequence[Symbol] = (),
    ) -> None:
        op.name = ""
        if forward.HasField("device_option"):
            op.device_option.CopyFrom(forward.device_option)
        self.entries.append(TapeEntry(op, inputs, outputs, forward, controls))
