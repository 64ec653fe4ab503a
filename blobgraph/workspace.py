"""Feeding, running and fetching. These functions act on the current `Workspace`."""

from blobgraph.runtime.current import (
    CurrentWorkspace,
    SwitchWorkspace,
    WorkspaceGuard,
    Workspaces,
    on_current,
)
from blobgraph.runtime.predictor import Predictor
from blobgraph.runtime.workspace import Workspace

__all__ = [
    "Blobs",
    "CreateBlob",
    "CreateNet",
    "CurrentWorkspace",
    "FeedBlob",
    "FetchBlob",
    "FetchBlobs",
    "HasBlob",
    "Nets",
    "Predictor",
    "ResetWorkspace",
    "RunNet",
    "RunNetOnce",
    "RunOperatorOnce",
    "RunOperatorsOnce",
    "SwitchWorkspace",
    "Workspace",
    "WorkspaceGuard",
    "Workspaces",
]

Blobs = on_current(Workspace.Blobs)
CreateBlob = on_current(Workspace.CreateBlob)
CreateNet = on_current(Workspace.CreateNet)
FeedBlob = on_current(Workspace.FeedBlob)
FetchBlob = on_current(Workspace.FetchBlob)
FetchBlobs = on_current(Workspace.FetchBlobs)
HasBlob = on_current(Workspace.HasBlob)
Nets = on_current(Workspace.Nets)
ResetWorkspace = on_current(Workspace.ResetWorkspace)
RunNet = on_current(Workspace.RunNet)
RunNetOnce = on_current(Workspace.RunNetOnce)
RunOperatorOnce = on_current(Workspace.RunOperatorOnce)
RunOperatorsOnce = on_current(Workspace.RunOperatorsOnce)
