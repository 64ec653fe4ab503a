"""Which operators of a NetDef feed which, and renaming the blobs between them."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef
from blobgraph.proto.reading import as_message

VersionedBlob: TypeAlias = tuple[str, int]
Ssa: TypeAlias = list[tuple[list[VersionedBlob], list[VersionedBlob]]]

_Blob = TypeVar("_Blob", bound=Hashable)
Access: TypeAlias = tuple[Iterable[_Blob], Iterable[_Blob], Iterable[_Blob]]
"""What an operator reads, what it may write, and what it is sure to overwrite."""

# The arguments of RecurrentNetwork and its gradient that list blobs.
_NAMING_ARGUMENTS = frozenset(
    """
    alias_src alias_dst backward_link_external backward_link_internal forward_inputs forward_outputs
    link_external link_internal param_grads recompute_blobs_on_backward recurrent_states
    """.split()  # noqa: SIM905
)


def nested_nets(op: OperatorDef) -> list[NetDef]:
    """The nets among the operator's arguments."""
    return [net for arg in op.arg for net in ([arg.n] if arg.HasField("n") else arg.nets)]


def all_operators(net: NetDef) -> Iterator[OperatorDef]:
    """The net's operators, and those of the nets within them at any depth."""
    pending = list(reversed(net.op))
    while pending:
        yield (op := pending.pop())
        pending += reversed([inner for nested in nested_nets(op) for inner in nested.op])


def read_before_written(ops: Iterable[OperatorDef]) -> list[str]:
    """The blobs that these operators need from outside, in the order of first use."""
    inputs, written = dict[str, None](), set[str]()
    for op in ops:
        inputs.update((name, None) for name in op.input if name not in written)
        written.update(op.output)
    return list(inputs)


def left_unread(ops: Iterable[OperatorDef]) -> list[str]:
    """The blobs whose last value none of these operators reads, in the order of writing."""
    unread: dict[str, None] = {}
    for op in ops:
        for name in op.input:
            unread.pop(name, None)
        unread.update(dict.fromkeys(op.output))
    return list(unread)


def live_operators(
    accesses: Sequence[Access[_Blob]], wanted: Iterable[_Blob], always: Container[int] = ()
) -> tuple[list[int], set[_Blob]]:
    """Liveness analysis: the positions of the operators that the wanted blobs depend on.

    Those at the positions in `always` run in any case. The second result holds the blobs that are
    wanted or that these operators read, less those that are overwritten before then.
    """
    live, positions = set(wanted), []
    for position in reversed(range(len(accesses))):
        reads, writes, overwrites = accesses[position]
        if not live.isdisjoint(writes) or position in always:
            live.difference_update(overwrites)
            live.update(reads)
            positions.append(position)
    return positions[::-1], live


def rename_blobs(net: NetDef, rename: Callable[[str], str]) -> None:
    """Rename in place, in nested nets too, unless those have names of their own."""
    pending = [net]
    while pending:
        net = pending.pop()
        lists = [net.external_input, net.external_output]
        for op in net.op:
            lists += [op.input, op.output, op.control_input]
            if not any(arg.name == "inner_blobs" for arg in op.arg):
                pending += nested_nets(op)
            for arg in op.arg if op.type.startswith("RecurrentNetwork") else ():
                if arg.name in _NAMING_ARGUMENTS:
                    arg.strings[:] = [rename(name.decode()).encode() for name in arg.strings]
                elif arg.name == "timestep":
                    arg.s = rename(arg.s.decode()).encode()
        for names in filter(None, lists):
            names[:] = [rename(name) for name in names]


def get_ssa(net: Any, blob_versions: dict[str, int] | None = None) -> tuple[Ssa, dict[str, int]]:
    """Each operator's inputs and outputs as (name, writes so far), and each blob's last version.

    `net` may also be a list of nets, which count as one.
    """
    versions = {} if blob_versions is None else blob_versions
    parts = [as_message(NetDef, part) for part in (net if isinstance(net, list) else [net])]
    return versioned((op for part in parts for op in part.op), versions), versions


def versioned(ops: Iterable[OperatorDef], versions: dict[str, int]) -> Ssa:
    """What each operator reads and writes. The writes are counted in `versions`."""
    ssa: Ssa = []
    for op in ops:
        reads = [(name, versions.setdefault(name, 0)) for name in op.input]
        for name in op.output:
            versions[name] = versions.get(name, 0) + 1
        ssa.append((reads, [(name, versions[name]) for name in op.output]))
    return ssa


def get_undefined_blobs(ssa: Ssa) -> set[str]:
    """The blobs that are read before any operator has written them."""
    return {name for reads, _ in ssa for name, version in reads if version == 0}


def get_output_producers(ssa: Ssa) -> dict[VersionedBlob, int]:
    """The position of the operator that writes each version."""
    return {blob: index for index, (_, writes) in enumerate(ssa) for blob in writes}


def get_op_ids_in_path(
    ssa: Ssa,
    blob_versions: Mapping[str, int],
    inputs: Iterable[BlobName],
    outputs: Iterable[BlobName],
) -> list[int]:
    """The positions of the operators that compute the outputs, given the inputs' last versions."""
    given = {(name, blob_versions.get(name, 0)) for name in map(blob_name, inputs)}
    wanted = {(name, blob_versions.get(name, 0)) for name in map(blob_name, outputs)}
    accesses = [(reads, set(writes) - given, ()) for reads, writes in ssa]
    return live_operators(accesses, wanted)[0]
