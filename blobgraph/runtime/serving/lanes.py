"""Running one net for several threads at once, on one copy of its weights."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from blobgraph.compiler.rounding import Precision
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.feeding import as_fetched
from blobgraph.runtime.tensor import Blob
from blobgraph.runtime.workspace import Workspace


def overlay(parent: Workspace, own: Iterable[str]) -> Workspace:
    """A child workspace in which these blobs are new and empty, whether the parent has them."""
    child = parent.child()
    for name in own:
        child.share(name, Blob(name))
    return child


class _Lane(NamedTuple):
    """All that one call writes: its blobs, and the net's working memory."""

    workspace: Workspace
    net: CompiledNet


class Lanes:
    """Each call borrows a lane, in which the `own` blobs are its alone. All others are shared.

    A lane belongs to no thread. One is made only when all are in use, and no more are kept idle
    than there are cores.
    """

    def __init__(
        self,
        shared: Workspace,
        net: NetDef,
        own: Collection[str],
        outputs: Sequence[str],
        precision: Precision,
    ) -> None:
        self._shared, self._own, self._outputs = shared, own, outputs
        written = {name for op in net.op for name in op.output}
        workspace = overlay(shared, own)
        self.net = workspace.compile(net, [name for name in outputs if name in written], precision)
        self._idle = deque([_Lane(workspace, self.net)], maxlen=os.cpu_count() or 1)

    def run(self, inputs: Mapping[str, Any], emptied: Iterable[str]) -> list[Any]:
        """The outputs, after feeding the inputs and removing the `emptied` blobs."""
        workspace, net = lane = self._borrow()
        try:
            for name in emptied:
                workspace.remove_blob(name)
            for name, array in inputs.items():
                workspace.FeedBlob(name, array)
            net.run()
            blobs = [*map(workspace.blob, self._outputs)]
            for blob in blobs:
                blob.contents()  # refuses an output that nothing wrote
            return [*map(as_fetched, blobs)]
        finally:
            self._idle.append(lane)

    def _borrow(self) -> _Lane:
        try:
            return self._idle.pop()  # the latest, whose memory is likeliest to be in a cache
        except IndexError:
            workspace = overlay(self._shared, self._own)
            return _Lane(workspace, self.net.twin_in(workspace))
