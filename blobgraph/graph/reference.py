"""References to blobs: names that no name scope changes any more."""

from collections.abc import Iterable
from functools import total_ordering
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from blobgraph.errors import Error
from blobgraph.graph.methods import OperatorMethods
from blobgraph.graph.scope import SEPARATOR, ScopedName
from blobgraph.graph.signatures import Signatures

if TYPE_CHECKING:
    from blobgraph.graph.net import Net


@total_ordering
class BlobReference(Signatures, OperatorMethods):
    """A blob's full name. It hashes and compares like that string.

    One that a net returned also has the operators as methods: `x.Relu([], "y")` is
    `net.Relu([x], "y")`.
    """

    def __init__(self, name: "BlobName", net: "Net | None" = None) -> None:
        self._name = blob_name(name)
        self._from_net = net

    def Net(self) -> "Net | None":
        return self._from_net

    def GetNameScope(self) -> str:
        return self._name[: self._name.rfind(SEPARATOR) + 1]

    def GetUnscopedName(self) -> str:
        return self._name.rpartition(SEPARATOR)[2]

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'

    def __format__(self, format_spec: str) -> str:
        return format(self._name, format_spec)

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlobName) and self._name == blob_name(other)

    def __lt__(self, other: "BlobName") -> bool:
        return self._name < blob_name(other)

    def __add__(self, suffix: str) -> "BlobReference":
        return BlobReference(self._name + suffix, self._from_net)

    def __radd__(self, prefix: str) -> "BlobReference":
        return BlobReference(prefix + self._name, self._from_net)

    def _add_operator(self, op_type: str, inputs: Any, outputs: Any, /, **kwargs: Any) -> Any:
        if self._from_net is None:
            raise Error(f'"{self}" belongs to no net; call net.{op_type}(blob, ...) instead.')
        return getattr(self._from_net, op_type)([self, *as_list(inputs)], outputs, **kwargs)


BlobName: TypeAlias = str | bytes | BlobReference
BlobNames: TypeAlias = BlobName | Iterable[BlobName]


class GradientSlice(NamedTuple):
    """A sparse gradient: `values[i]` belongs to row `indices[i]`, and repeated rows add up."""

    indices: Any
    values: Any


def blob_name(blob: object) -> str:
    """The name as it stands, with no scope added."""
    if isinstance(blob, str | BlobReference):
        return str(blob)
    if isinstance(blob, bytes):
        return blob.decode()
    raise Error(
        f"A blob is named by a string or a BlobReference, not by {blob!r:.80}. Data goes into "
        "a blob through workspace.FeedBlob or net.Const."
    )


def ScopedBlobReference(name: BlobName, net: "Net | None" = None) -> BlobReference:
    """A reference to `name` behind the current name scope."""
    return BlobReference(ScopedName(blob_name(name)), net)


def as_list(blobs: BlobNames | None) -> list[BlobName]:
    if blobs is None:
        return []
    if isinstance(blobs, BlobName) or not isinstance(blobs, Iterable):
        return [blobs]
    return list(blobs)


def distinct_names(blobs: BlobNames | None) -> list[str]:
    """The names as they stand, each once, in their order."""
    return list(dict.fromkeys(map(blob_name, as_list(blobs))))


def resolve(blob: BlobName) -> str:
    """The full name: strings get the current name scope, and references do not."""
    return str(blob) if isinstance(blob, BlobReference) else ScopedName(blob_name(blob))
