"""Watching single entries of matrices."""

from collections.abc import Iterable

import numpy as np

from blobgraph.compat.legacy import schema
from blobgraph.compat.legacy.modeling.net_modifier import BlobReporter
from blobgraph.errors import require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference

__all__ = ["GetEntryFromBlobs"]


class GetEntryFromBlobs(BlobReporter):
    """Each matrix's entry in row `i1` and column `i2`, or with i2=-1 the whole row."""

    def __init__(
        self, blobs: Iterable[BlobName], logging_frequency: int, i1: int = 0, i2: int = 0
    ) -> None:
        require(i1 >= 0 and i2 >= -1, f"There is no entry at i1={i1}, i2={i2}.")
        super().__init__(blobs, logging_frequency, f"_{i1}_{'all' if i2 < 0 else i2}")
        self._starts, self._ends = [i1, max(i2, 0)], [i1 + 1, -1 if i2 < 0 else i2 + 1]

    def _compute(self, net: Net, blob: BlobReference) -> BlobReference:
        name = net.NextBlob(f"{blob}{self._suffix}")
        net.Slice(blob, name, starts=self._starts, ends=self._ends)
        return name

    def _column(self, result: BlobReference) -> schema.Scalar:
        return schema.Scalar(np.float64, result)
