"""Immediate mode, in which each operator also runs as it is added to a net, for debugging."""

from typing import Any

from blobgraph.errors import Error
from blobgraph.graph.net import ON_NEW_OPERATOR
from blobgraph.graph.reference import BlobName
from blobgraph.runtime.workspace import Workspace

_active: list[Workspace] = []


def _workspace() -> Workspace:
    if not _active:
        raise Error("Immediate mode is off. Call workspace.StartImmediate first.")
    return _active[0]


def StartImmediate(i_know: bool = False) -> None:
    """Run each operator as it is added to a net, in a new workspace. `i_know` changes nothing."""
    StopImmediate()
    _active.append(Workspace())
    ON_NEW_OPERATOR.append(_workspace().RunOperatorOnce)


def StopImmediate() -> None:
    """End immediate mode, and forget its blobs."""
    if _active:
        ON_NEW_OPERATOR.remove(_active.pop().RunOperatorOnce)


def IsImmediate() -> bool:
    return bool(_active)


def ImmediateBlobs() -> list[str]:
    return _workspace().Blobs()


def FeedImmediate(name: BlobName, arr: Any) -> bool:
    return _workspace().FeedBlob(name, arr)


def FetchImmediate(name: BlobName) -> Any:
    return _workspace().FetchBlob(name)
