"""Watching the norms of blobs."""

from collections.abc import Iterable

from blobgraph.compat.legacy.modeling.net_modifier import BlobReporter
from blobgraph.errors import require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.proto.dtypes import DataType

__all__ = ["ComputeNormForBlobs"]


class ComputeNormForBlobs(BlobReporter):
    """The sum, or the mean, of each blob's absolute values to the power `p`, which is 1 or 2.

    With `row_index`, only that row of a matrix counts.
    """

    def __init__(
        self,
        blobs: Iterable[BlobName],
        logging_frequency: int,
        p: int = 2,
        compute_averaged_norm: bool = False,
        row_index: int | None = None,
    ) -> None:
        require(row_index is None or row_index >= 0, f"row_index={row_index} is negative.")
        super().__init__(
            blobs, logging_frequency, "_averaged" * compute_averaged_norm + f"_l{p}_norm"
        )
        self._p, self._is_averaged, self._row = p, compute_averaged_norm, row_index

    def _compute(self, net: Net, blob: BlobReference) -> BlobReference:
        if (row := self._row) is not None:
            blob = net.Slice(blob, blob + f"_row_{row}", starts=[row, 0], ends=[row + 1, -1])
        values = net.Cast(blob, net.NextBlob(f"{blob}_float"), to=DataType.FLOAT)
        name = net.NextBlob(f"{blob}{self._suffix}")
        net.LpNorm(values, name, p=self._p, average=self._is_averaged)
        net.StopGradient(name, name + "_stop_gradient")
        return name
