"""Unique names for nets and blobs, and an index of the blob names in a NetDef."""

from collections import Counter

from blobgraph.locks import fork_safe_lock
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef


class UniqueNames:
    """Hands out `wanted` the first time, then `wanted_1`, `wanted_2` and so on."""

    def __init__(self) -> None:
        self._next_suffix: dict[str, int] = {}
        self._wanted: dict[str, str] = {}
        self._own_copies: dict[str, str] = {}
        self._contested: set[str] = set()
        self._lock = fork_safe_lock()

    def claim(self, wanted: str) -> str:
        with self._lock:
            name = wanted
            while name in self._next_suffix:
                name = f"{wanted}_{self._next_suffix[wanted]}"
                self._next_suffix[wanted] += 1
            self._next_suffix[name], self._wanted[name] = 1, wanted
            return name

    def wanted_for(self, name: str) -> str:
        """What was asked for when this name was handed out."""
        return self._wanted.get(name, name)

    def contest(self, name: str) -> None:
        """Note that `name` is ambiguous, since a later net has asked for it too."""
        self._contested.add(name)

    def note_reading(self, name: str) -> None:
        """Note that the program has read `name` from its net, so it is no longer ambiguous."""
        self._contested.discard(name)

    def own_copy(self, name: str) -> str:
        """The one string object by which the owner tells its name, unlike any that is typed."""
        return self._own_copies.setdefault(name, name)

    def is_from_owner(self, name: str) -> bool:
        return name is self._own_copies.get(name) or name not in self._contested


NET_NAMES = UniqueNames()
unique_net_name = NET_NAMES.claim


class NameCounts:
    """How far a net has counted while making up blob names, so that it need not start again."""

    def __init__(self) -> None:
        self.stems: dict[str, int] = {}
        self.references = Counter[str]()
        self.unnamed = 0


class BlobIndex:
    """The names that a NetDef holds, so that adding an operator need not read all the others."""

    def __init__(self, net: NetDef) -> None:
        self.inputs = set(net.external_input)
        self.written: set[str] = set()
        self.read: set[str] = set()
        self._op_count, self._input_count = 0, len(net.external_input)
        for op in net.op:
            self.add_operator(op)

    def add_operator(self, op: OperatorDef) -> None:
        self.read.update(op.input)
        self.written.update(op.output)
        self._op_count += 1

    def add_input(self, name: str) -> None:
        self.inputs.add(name)
        self._input_count += 1

    def defines(self, name: str) -> bool:
        return name in self.written or name in self.inputs

    def has_size_of(self, net: NetDef) -> bool:
        return (self._op_count, self._input_count) == (len(net.op), len(net.external_input))
