"""Watching the histograms of blobs."""

from collections.abc import Iterable

import numpy as np

from blobgraph.compat.legacy import schema
from blobgraph.compat.legacy.modeling.net_modifier import BlobReporter
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.proto.dtypes import DataType

__all__ = ["ComputeHistogramForBlobs"]


class ComputeHistogramForBlobs(BlobReporter):
    """The share of each blob's values below the bounds, in each bucket, and above the bounds.

    With `accumulate`, all runs so far count.
    """

    def __init__(
        self,
        blobs: Iterable[BlobName],
        logging_frequency: int,
        num_buckets: int = 30,
        lower_bound: float = 0.0,
        upper_bound: float = 1.0,
        accumulate: bool = False,
    ) -> None:
        super().__init__(
            blobs, logging_frequency, f"_{'acc' if accumulate else 'curr'}_normalized_hist"
        )
        self._count, self._accumulates = num_buckets, accumulate
        self._lower, self._upper = float(lower_bound), float(upper_bound)

    def _compute(self, net: Net, blob: BlobReference) -> BlobReference:
        now, so_far = net.AccumulateHistogram(
            net.Cast(blob, net.NextBlob(f"{blob}_float"), to=DataType.FLOAT),
            [net.NextBlob(f"{blob}_curr_hist"), net.NextBlob(f"{blob}_acc_hist")],
            num_buckets=self._count,
            lower_bound=self._lower,
            upper_bound=self._upper,
        )
        name = net.NextBlob(f"{blob}{self._suffix}")
        net.NormalizeL1(net.Cast(so_far if self._accumulates else now, to=DataType.FLOAT), name)
        return name

    def _column(self, result: BlobReference) -> schema.Scalar:
        return schema.Scalar((np.float32, self._count + 2), result)
