"""The reverse walk over a net."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from blobgraph.autograd.accumulate import Contribution, accumulate
from blobgraph.autograd.naming import assign_names
from blobgraph.autograd.rule import Backward
from blobgraph.autograd.tape import Gradient, Sparse, Symbol, Tape, TapeEntry, symbols_of
from blobgraph.autograd.versions import History, Version
from blobgraph.errors import Error, did_you_mean
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.operator import Operator
from blobgraph.graph.origins import blame, find_origin, record_origin
from blobgraph.graph.reference import BlobName, GradientSlice, blob_name
from blobgraph.proto.arguments import make_argument
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef

Seed = BlobName | GradientSlice | None

SEED_SUFFIX = "_autogen_grad"

STAND_INS: dict[str, type[Operator]] = {}
"""By an operator's type, a class whose gradient rule a program has put in place of its own."""


def differentiate(
    net: NetDef, seeds: Mapping[str, Seed], skip: int = 0
) -> dict[str, str | tuple[str, str]]:
    """Add the backward pass to `net`, or raise and leave it as it was.

    Returns each blob's gradient: a name, or the names of a sparse one's indices and values.
    """
    walk = _ReverseWalk(net)
    for loss, seed in seeds.items():
        walk.seed(loss, seed)
    for index in reversed(range(skip, len(net.op))):
        walk.visit(index)
    return walk.finish()


def already_added(loss: str, net_name: str) -> Error:
    return Error(
        f'The gradient operators for "{loss}" were already added to net "{net_name}". Build the '
        "net anew, or keep the first result."
    )


class _ReverseWalk:
    def __init__(self, net: NetDef) -> None:
        self.net, self.history, self.tape = net, History(net.op), Tape()
        self.blobs = {*net.external_input}.union(*((*op.input, *op.output) for op in net.op))
        self.parts: dict[Version, list[Contribution]] = defaultdict(list)
        self.totals: dict[Version, Gradient] = {}
        self.given: list[Symbol] = []
        self.passed_through: set[Version] = set()

    def seed(self, loss: str, seed: Seed) -> None:
        if loss not in self.blobs:
            raise Error(
                f'Net "{self.net.name}" has no loss "{loss}".{did_you_mean(loss, self.blobs)}'
            )
        version = self.history.latest(loss)
        gradient: Gradient
        if seed is None:
            gradient = Symbol(f"{loss}{SEED_SUFFIX}")
            if gradient.name in self.blobs:
                raise already_added(loss, self.net.name)
            ones = OperatorDef(type="ConstantFill", arg=[make_argument("value", 1.0)])
            writer = self.history.writer(version) or OperatorDef()
            self.tape.add(ones, [self.history.recall(version)], [gradient], writer)
        else:
            names = seed if isinstance(seed, tuple) else [seed]
            symbols = [Symbol(blob_name(name)) for name in names]
            gradient = Sparse(*symbols) if isinstance(seed, tuple) else symbols[0]
            self.given += symbols
        self.parts[version].append(Contribution(gradient, is_own=seed is None))

    def total(self, version: Version, forward: OperatorDef) -> Gradient | None:
        """Sum a version's gradient. Call it only once all the contributions are in."""
        if parts := self.parts.pop(version, None):
            recall_shape = partial(self.history.recall, version, shape_only=True)
            self.totals[version] = accumulate(self.tape, version.blob, parts, recall_shape, forward)
        return self.totals.get(version)

    def visit(self, index: int) -> None:
        op, reads = self.net.op[index], self.history.reads[index]
        incoming = [self.total(version, op) for version in self.history.writes[index]]
        if any(gradient is not None for gradient in incoming):
            results = self.apply_rule(index, incoming)
            for position in sorted(results):
                self.parts[reads[position]].append(results[position])
            if results:
                self.passed_through.update(self.history.writes[index])
        for version in reads:
            if self.history.first_reader[version] == index:
                self.total(version, op)

    def apply_rule(self, index: int, incoming: list[Gradient | None]) -> dict[int, Contribution]:
        stand_in = STAND_INS.get(self.net.op[index].type)
        op = stand_in(self.net.op[index]) if stand_in else instantiate(self.net, index)
        backward, rule = Backward(op, index, incoming, self.history, self.tape), type(op).gradient
        try:
            if rule is not None:
                rule(op, backward)
            if backward.unused:
                blob = op.output_names[min(backward.unused)]
                raise Error(
                    f'The loss depends on its output "{blob}", which has no gradient rule. If '
                    f'that is a constant, say so with net.StopGradient("{blob}", "{blob}").'
                )
        except Error as error:
            raise blame(error, op.definition, self.net.name) from None
        return backward.results

    def finish(self) -> dict[str, str | tuple[str, str]]:
        for version in list(self.parts):
            self.total(version, OperatorDef())
        gradients = self.reported_gradients()
        of_leaves = [g for version, g in gradients.items() if version not in self.passed_through]
        copies = [entry for entries in self.history.copies_before.values() for entry in entries]
        entries = copies + self.tape.entries
        results = [symbol for gradient in of_leaves for symbol in symbols_of(gradient)]
        overwritten = assign_names(entries, self.blobs, results, self.given)
        self.write(entries)
        return {
            version.blob: (g.indices.name, g.values.name) if isinstance(g, Sparse) else g.name
            for version, g in gradients.items()
            if overwritten.isdisjoint(symbols_of(g))
        }

    def reported_gradients(self) -> dict[Version, Gradient]:
        """The gradient of each blob's earliest version, unless that was written in place."""
        earliest = {v.blob: v for v in sorted(self.totals, key=lambda v: -v.number)}
        return {
            version: gradient
            for version, gradient in self.totals.items()
            if earliest[version.blob] == version
            and version.blob not in (self.history.writer(version) or OperatorDef()).input
        }

    def write(self, entries: list[TapeEntry]) -> None:
        for entry in entries:
            record_origin(entry.op, self.net.name, find_origin(entry.forward, self.net.name))
        for index, copies in sorted(self.history.copies_before.items(), reverse=True):
            for copy in copies:
                self.net.op.insert(index, copy.op)
        self.net.op.extend(entry.op for entry in self.tape.entries)
