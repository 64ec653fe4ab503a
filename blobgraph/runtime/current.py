"""The named workspaces, one of which is current. All threads share the choice, as in Caffe2."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from blobgraph.errors import Error, did_you_mean
from blobgraph.graph.reference import BlobName
from blobgraph.runtime.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

_workspaces = {"default": Workspace()}
_current_name = "default"


def current() -> Workspace:
    return _workspaces[_current_name]


def on_current(method: Callable[Concatenate[Workspace, P], T]) -> Callable[P, T]:
    """A method of `Workspace` as a function that acts on the current one."""

    @functools.wraps(method.__get__(current()))
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(_workspaces[_current_name], *args, **kwargs)

    return call


class CurrentBlobs:
    """The current workspace's blobs by name: reading one fetches it, and assigning feeds it."""

    def __getitem__(self, name: BlobName) -> Any:
        return current().FetchBlob(name)

    def __setitem__(self, name: BlobName, value: Any) -> None:
        current().FeedBlob(name, value)

    def __contains__(self, name: BlobName) -> bool:
        return current().HasBlob(name)

    def __iter__(self) -> Iterator[str]:
        return iter(current().Blobs())

    def __len__(self) -> int:
        return len(current().Blobs())

    def keys(self) -> list[str]:
        return current().Blobs()

    _ipython_key_completions_ = keys

    def __repr__(self) -> str:
        return str(current().summary())

    def _repr_html_(self) -> str:
        return current().summary().render("html")


def CurrentWorkspace() -> str:
    """The current workspace's name."""
    return _current_name


def Workspaces() -> list[str]:
    """The names of all workspaces, sorted."""
    return sorted(_workspaces)


def SwitchWorkspace(name: str, create_if_missing: bool = False) -> None:
    """Make the workspace of that name the current one, for all threads."""
    global _current_name
    if name not in _workspaces:
        if not create_if_missing:
            hint = did_you_mean(name, _workspaces)
            raise Error(f'There is no workspace "{name}". Pass create_if_missing=True.{hint}')
        _workspaces[name] = Workspace()
    _current_name = name


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    """Switch to a workspace, which is created if need be, and back afterwards."""
    previous = _current_name
    SwitchWorkspace(workspace_name, create_if_missing=True)
    try:
        yield
    finally:
        SwitchWorkspace(previous)
