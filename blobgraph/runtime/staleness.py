"""Refusing to run a created net that was changed since, or whose name is now ambiguous."""

import weakref

from blobgraph.errors import Error
from blobgraph.graph.names import NET_NAMES
from blobgraph.graph.net import Net
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.executor import CompiledNet


class CreatedNet:
    """A compiled net, and the Net or NetDef that it was made from."""

    __slots__ = ("_net", "_proto", "_serialized", "compiled", "successor")

    def __init__(self, compiled: CompiledNet, source: object) -> None:
        self.compiled = compiled
        self.successor: str | None = None
        """The newest net that asked for this net's name, and was given another."""
        self._net = weakref.ref(source) if isinstance(source, Net) else None
        self._proto = _proto_of(source)
        self._serialized = b""
        """The last form of the source that was found to run the same."""

    def release_if_abandoned(self) -> None:
        """Free its working memory, once, when the program has dropped the Net."""
        if self._net and self._net() is None:
            self._net = None
            self.compiled.release()

    def check_name(self, name: str) -> None:
        """Refuse an ambiguous name, unless the program has it from the older Net."""
        if self.successor and not NET_NAMES.is_from_owner(name):
            raise Error(
                f'Two nets asked for the name "{name}". It belongs to the older one, and the newer '
                f'is called "{self.successor}". Pass the Net that you mean, or its Name().'
            )

    def runs_the_same_as(self, net: NetDef) -> bool:
        return _what_runs(net) == _what_runs(self.compiled.proto)

    def check_unchanged(self, given: object = None) -> None:
        """Compare the Net or NetDef that is `given`, or else the source, with what was created."""
        proto = _proto_of(given) or _proto_of(self._net and self._net()) or self._proto
        if proto is None or (serialized := proto.SerializeToString()) == self._serialized:
            return
        # Under another name, it has become another net.
        if proto.name == self.compiled.name and not self.runs_the_same_as(proto):
            raise Error(
                f'Net "{proto.name}" was changed after CreateNet. To run it as it is now, call '
                "CreateNet(net, overwrite=True). To go on with the old one, change a Clone instead."
            )
        self._serialized = serialized


def _proto_of(net: object) -> NetDef | None:
    return net._proto if isinstance(net, Net) else net if isinstance(net, NetDef) else None


def _what_runs(net: NetDef) -> bytes:
    """The operators and the device as bytes. Messages with a NaN argument never compare equal."""
    return NetDef(op=net.op, device_option=net.device_option).SerializeToString()
