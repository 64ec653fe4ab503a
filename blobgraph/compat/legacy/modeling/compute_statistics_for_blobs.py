"""Watching the statistics of blobs."""

from collections.abc import Iterable

from blobgraph.compat.legacy.modeling.net_modifier import BlobReporter
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.proto.dtypes import DataType

__all__ = ["ComputeStatisticsForBlobs"]


class ComputeStatisticsForBlobs(BlobReporter):
    """Each blob's least and greatest value, its mean and its standard deviation."""

    def __init__(self, blobs: Iterable[BlobName], logging_frequency: int) -> None:
        super().__init__(blobs, logging_frequency, "_summary")

    def _compute(self, net: Net, blob: BlobReference) -> BlobReference:
        name = net.NextBlob(f"{blob}{self._suffix}")
        net.Summarize(net.Cast(blob, to=DataType.FLOAT), name, to_file=False)
        return name
