"""Which value of a blob an operator saw, and copies of those that the net goes on to overwrite."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from blobgraph.autograd.tape import Symbol, TapeEntry
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.proto.caffe2_pb2 import OperatorDef


class Version(NamedTuple):
    """A blob's value after `number` writes."""

    blob: str
    number: int


class History:
    """Every read and write of a forward pass."""

    def __init__(self, ops: Sequence[OperatorDef]) -> None:
        self._ops = ops
        self._writers: dict[str, list[int]] = defaultdict(list)
        self._last_change: dict[str, int] = {}
        self._last_reshape: dict[str, int] = {}
        self._copies: dict[Version, Symbol] = {}
        self.reads: list[list[Version]] = []
        self.writes: list[list[Version]] = []
        self.first_reader: dict[Version, int] = {}
        self.copies_before: dict[int, list[TapeEntry]] = defaultdict(list)
        for index, op in enumerate(ops):
            self.reads.append([self.latest(blob) for blob in op.input])
            for version in self.reads[-1]:
                self.first_reader.setdefault(version, index)
            self.writes.append([self._write(blob, index) for blob in op.output])

    def _write(self, blob: str, index: int) -> Version:
        op = self._ops[index]
        kind, in_place = OPERATORS.get(op.type, Operator), blob in op.input
        self._writers[blob].append(index)
        version = self.latest(blob)
        if not (in_place and kind.is_identity):
            self._last_change[blob] = version.number
            if not (in_place and kind.keeps_shape):
                self._last_reshape[blob] = version.number
        return version

    def latest(self, blob: str) -> Version:
        return Version(blob, len(self._writers.get(blob, ())))

    def writer(self, version: Version) -> OperatorDef | None:
        if version.number == 0:
            return None
        return self._ops[self._writers[version.blob][version.number - 1]]

    def recall(self, version: Version, shape_only: bool = False) -> Symbol:
        """A blob that still holds this version, or its shape, when the forward pass has ended."""
        last_loss = self._last_reshape if shape_only else self._last_change
        if last_loss.get(version.blob, 0) <= version.number:
            return Symbol(version.blob)
        if version not in self._copies:
            copy = self._copies[version] = Symbol(f"_{version.blob}_autosave_{version.number}")
            overwriter = self._writers[version.blob][version.number]
            forward = self._ops[overwriter]
            op = OperatorDef(type="Copy", name="")
            if forward.HasField("device_option"):
                op.device_option.CopyFrom(forward.device_option)
            original = Symbol(version.blob)
            self.copies_before[overwriter].append(TapeEntry(op, [original], [copy], forward))
        return self._copies[version]
