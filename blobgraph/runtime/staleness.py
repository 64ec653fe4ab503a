"""Refusing to run a created net that was changed since, or whose name is now ambiguous."""

from blobgraph.errors import Error
from blobgraph.graph.names import NET_NAMES
from blobgraph.graph.net import Net
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.executor import CompiledNet


class CreatedNet:
    """A compiled net, and the Net or NetDef that it was made from."""

    __slots__ = ("_serialized", "_source", "compiled", "successor")

    def __init__(self, compiled: CompiledNet, source: object) -> None:
        self.compiled = compiled
        self.successor: str | None = None
        """The newest net that asked for this net's name, and was given another."""
        self._source = source if isinstance(source, Net | NetDef) else None
        self._serialized = compiled.proto.SerializeToString() if self._source else b""

    def check_name(self) -> None:
        """Refuse an ambiguous name, unless the program has since read it from the older Net."""
        name = self.compiled.name
        if self.successor and not NET_NAMES.was_read_again(name):
            raise Error(
                f'Two nets asked for the name "{name}". It belongs to the older one, and the newer '
                f'is called "{self.successor}". Pass the Net that you mean: RunNet(net).'
            )

    def runs_the_same_as(self, net: NetDef) -> bool:
        return _what_runs(net) == _what_runs(self.compiled.proto)

    def check_unchanged(self) -> None:
        if (source := self._source) is None:
            return
        proto = source._proto if isinstance(source, Net) else source
        if (serialized := proto.SerializeToString()) == self._serialized:
            return
        if proto.name != self.compiled.name:  # it has become another net
            self._source = None
        elif not self.runs_the_same_as(proto):
            raise Error(
                f'Net "{proto.name}" was changed after CreateNet. To run it as it is now, call '
                "CreateNet(net, overwrite=True). To go on with the old one, change a Clone instead."
            )
        self._serialized = serialized


def _what_runs(net: NetDef) -> bytes:
    """The operators and the device as bytes. Messages with a NaN argument never compare equal."""
    return NetDef(op=net.op, device_option=net.device_option).SerializeToString()
