"""Operators that hold nets: what they read and write, and differentiating through them.

Such an operator need not list the blobs that its nets use, but autograd only follows those lists.
So they are completed first, and the operator gains an output: a record of what it ran.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from blobgraph.autograd.reverse import Seed, differentiate
from blobgraph.errors import require
from blobgraph.graph.dataflow import nested_nets
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.graph.origins import find_origin, record_origin
from blobgraph.locks import cached_property
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef

MAX_NESTING = 32
"""Protobuf cannot read back a NetDef that is nested any deeper."""


class Effects(NamedTuple):
    """The blobs that a net or an operator may read from outside, may write, and always writes."""

    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    sure_writes: frozenset[str] = frozenset()

    @classmethod
    def in_turn(cls, parts: Iterable["Effects"]) -> "Effects":
        reads, writes, sure = set[str](), set[str](), set[str]()
        for part in parts:
            reads |= part.reads - sure
            writes |= part.writes
            sure |= part.sure_writes
        return cls(frozenset(reads), frozenset(writes), frozenset(sure))

    def either(self, other: "Effects") -> "Effects":
        return Effects(
            self.reads | other.reads,
            self.writes | other.writes,
            self.sure_writes & other.sure_writes,
        )


class Nesting(Operator, abstract=True):
    """An operator with nets among its arguments."""

    recorded: bool = False

    def inner_effects(self) -> Effects:
        """What its nested nets read and write of the enclosing net's blobs."""
        raise NotImplementedError

    def sources_of(self, blobs: set[str]) -> set[str]:
        """The blobs that get a gradient through this operator, given gradients of these blobs."""
        raise NotImplementedError

    def declare(self, inputs: list[str], outputs: list[str]) -> None:
        """Add blobs to the lists in its definition."""
        self.definition.input.extend(inputs)
        self.definition.output.extend(outputs)

    @cached_property
    def effects(self) -> Effects:
        reads, writes, sure = self.inner_effects()
        return Effects(reads.union(self.input_names), writes.union(self.output_names), sure)


def check_nesting(op: OperatorDef) -> None:
    nets = nested_nets(op)
    for _ in range(MAX_NESTING):
        nets = [nested for net in nets for inner in net.op for nested in nested_nets(inner)]
    require(not nets, f"Nets may be nested {MAX_NESTING} deep at most.")


def effects_of(op: Operator) -> Effects:
    if isinstance(op, Nesting):
        return op.effects
    return Effects(frozenset(op.input_names), *[frozenset(op.output_names)] * 2)


class Body:
    """A net within an operator. Making one checks its operators."""

    def __init__(self, proto: NetDef) -> None:
        self.proto = proto
        self.ops = [instantiate(proto, index) for index in range(len(proto.op))]
        self.effects = Effects.in_turn(map(effects_of, self.ops))

    def sources_of(self, blobs: Collection[str]) -> set[str]:
        """The blobs that get a gradient through this net, given gradients of these blobs."""
        trial = NetDef()
        trial.CopyFrom(self.proto)
        trial.external_input.extend(self.effects.writes)
        seeds = {name: f"{name}@seed" for name in sorted(self.effects.writes.intersection(blobs))}
        reached = self.effects.reads.intersection(add_gradients(trial, seeds))
        return {*reached, *(name for name in blobs if name not in self.effects.sure_writes)}


def add_gradients(
    net: NetDef, seeds: Mapping[str, Seed], skip: int = 0
) -> dict[str, str | tuple[str, str]]:
    """`differentiate`, for a net that may hold operators with nets of their own."""
    changed: list[tuple[OperatorDef, OperatorDef]] = []
    try:
        _prepare(net, changed)
        return differentiate(net, seeds, skip)
    finally:
        read = {name for op in net.op for name in op.input} if changed else set()
        for op, original in changed:
            if op.output[-1] not in read:  # no gradient needs its record
                op.CopyFrom(original)


def _prepare(net: NetDef, changed: list[tuple[OperatorDef, OperatorDef]]) -> None:
    if not any(_is_nesting(op) for op in net.op):
        return
    defined = set(net.external_input)
    taken = {name for op in net.op for name in op.output}
    for index, definition in enumerate(net.op):
        op = instantiate(net, index) if _is_nesting(definition) else None
        if isinstance(op, Nesting) and not op.recorded and op.effects.writes:
            original = OperatorDef()
            original.CopyFrom(definition)
            reads, writes, sure = op.effects
            # A blob that it writes only sometimes counts as read, since the old value may survive.
            inputs = (reads | (writes - sure) & defined).difference(op.input_names)
            op.declare(sorted(inputs), sorted(writes.difference(op.output_names)))
            names = (f"{definition.output[0]}_record_{count}" for count in itertools.count())
            record = next(name for name in names if name not in taken)
            taken.add(record)
            definition.output.append(record)
            definition.arg.append(make_argument("recorded", True))
            record_origin(definition, net.name, find_origin(original, net.name))
            changed.append((definition, original))
        defined.update(definition.input, definition.output)


def _is_nesting(op: OperatorDef) -> bool:
    return issubclass(OPERATORS.get(op.type, Operator), Nesting)
