"""RoIDataLoader: threads -> a queue of minibatches -> a BlobsQueue -> the net."""

import threading
from collections.abc import Iterable, Sequence

from blobgraph import core
from blobgraph.detection.config import Config
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.detection.data.roidb import Entry
from blobgraph.detection.model.layers import QUEUE, scoped
from blobgraph.experiments import Prefetcher
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Workspace


class RoIDataLoader:
    """Fills the workspace's BlobsQueue with the minibatches of these samples, in their order.

    If a thread fails, the queue closes behind the last good minibatch, and `error` says why.
    """

    def __init__(
        self,
        roidb: Sequence[Entry],
        config: Config,
        workspace: Workspace,
        samples: Iterable[Sequence[int]],
    ) -> None:
        make, limits = Minibatches(roidb, config), config.data_loader
        self.blob_names = make.blob_names
        self.error: BaseException | None = None
        self._workspace, self._queue = workspace, core.BlobReference(scoped(QUEUE))
        count, room = len(self.blob_names), limits.blobs_queue_capacity
        workspace.RunOperatorOnce(
            core.CreateOperator("CreateBlobsQueue", [], self._queue, num_blobs=count, capacity=room)
        )
        self._minibatches = Prefetcher(
            make, samples, limits.num_threads, limits.minibatch_queue_size
        )
        self._enqueuer = threading.Thread(target=self._enqueue, name="enqueuer", daemon=True)
        self._enqueuer.start()

    @property
    def waiting(self) -> int:
        """How many minibatches are ready for the BlobsQueue."""
        return self._minibatches.ready

    def close(self) -> None:
        self._close_queue()
        self._minibatches.close()
        self._enqueuer.join()

    def _close_queue(self) -> None:
        self._workspace.RunOperatorOnce(core.CreateOperator("CloseBlobsQueue", self._queue, []))

    def _enqueue(self) -> None:
        try:
            own, host = self._workspace.child(), core.DeviceOption(caffe2_pb2.CPU)
            blobs = [scoped(f"{name}_enqueue") for name in self.blob_names]
            net = core.Net("enqueue")
            net.SafeEnqueueBlobs([self._queue, *blobs], [*blobs, scoped("queue_status")])
            own.CreateNet(net, input_blobs=blobs)
            for minibatch in self._minibatches:
                for blob, name in zip(blobs, self.blob_names):
                    own.FeedBlob(blob, minibatch[name], host)
                own.RunNet(net)
        except BaseException as error:
            self.error = error
        finally:
            self._close_queue()
