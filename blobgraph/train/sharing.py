"""Sharing parameters between name scopes."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference, blob_name
from blobgraph.graph.scope import CurrentNameScope, as_prefix


class _Sharing(threading.local):
    def __init__(self) -> None:
        self.owners: dict[str, str] = {}


_current = _Sharing()


@contextmanager
def ParameterSharing(shared_scopes: Mapping[str, str]) -> Iterator[None]:
    """Let layers in some name scopes use the parameters of others, as a Siamese net does.

        with ParameterSharing({"right": "left"}):
            for side in "left", "right":
                with core.NameScope(side):
                    brew.fc(model, "image", "code", 784, 10)  # both use left/code_w

    The scopes count from the current one, for which "" stands.
    """
    require(
        isinstance(shared_scopes, Mapping),
        f'ParameterSharing takes a dict such as {{"right": "left"}}, not {shared_scopes!r:.80}.',
    )
    outer, here = _current.owners, CurrentNameScope()
    added = {here + as_prefix(k): here + as_prefix(v) for k, v in shared_scopes.items()}
    _current.owners = outer | added
    try:
        yield
    finally:
        _current.owners = outer


def _owner_of(scope: str, followed: tuple[str, ...] = ()) -> str:
    borrower = max(filter(scope.startswith, _current.owners), key=len, default=None)
    if borrower is None:
        return scope
    require(
        borrower not in followed,
        f'ParameterSharing leads from the scope "{borrower}" back into itself.',
    )
    owner = _owner_of(_current.owners[borrower], (*followed, borrower))
    return owner + scope.removeprefix(borrower)


def parameter_name(name: BlobName) -> str:
    """A parameter's full name: a string goes into the scope that owns the current one's."""
    if isinstance(name, BlobReference):
        return str(name)
    return _owner_of(CurrentNameScope()) + blob_name(name)
