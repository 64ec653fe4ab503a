"""Noticing that a created net is no longer the one that its user has in mind."""

from time import perf_counter

from blobgraph.errors import warn
from blobgraph.graph.net import Net
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.executor import CompiledNet

# Comparing two whole NetDefs costs more than running a small net. After a first allowance, each
# comparison is therefore followed by a pause that is this many times as long.
_PAUSE_FACTOR = 1000
_ALLOWANCE_SECONDS = 2.0


class CreatedNet:
    """A compiled net, and the Net or NetDef that it was made from. Each warning comes once."""

    __slots__ = ("_next_comparison", "_op_count", "_source", "compiled", "successor")

    def __init__(self, compiled: CompiledNet, source: object) -> None:
        self.compiled = compiled
        self.successor: str | None = None
        """A net that was created later, and that asked for the same name."""
        self._source = source if isinstance(source, Net | NetDef) else None
        self._op_count = len(compiled.ops)
        self._next_comparison = 0.0

    def warn_of_successor(self) -> None:
        name, successor, self.successor = self.compiled.name, self.successor, None
        warn(
            f'RunNet("{name}") runs the older net of that name; the newer one is called '
            f'"{successor}". To be sure which runs, pass the Net itself: RunNet(net).'
        )

    def warn_if_changed(self) -> None:
        if (source := self._source) is None:
            return
        proto = source._proto if isinstance(source, Net) else source
        if len(proto.op) == self._op_count and (
            perf_counter() < self._next_comparison or self._still_equals(proto)
        ):
            return
        self._source = None
        if proto.name == self.compiled.name:  # under another name, it has become another net
            warn(
                f'Net "{proto.name}" was changed after CreateNet, and runs as it was then. Call '
                "CreateNet(net, overwrite=True) for the changes to count."
            )

    def _still_equals(self, proto: NetDef) -> bool:
        start, created = perf_counter(), self.compiled.proto
        # The bytes decide where an argument is NaN, and so unequal to itself.
        is_equal = proto == created or proto.SerializeToString() == created.SerializeToString()
        pause = (perf_counter() - start) * _PAUSE_FACTOR
        self._next_comparison = max(self._next_comparison, start - _ALLOWANCE_SECONDS) + pause
        return is_equal
