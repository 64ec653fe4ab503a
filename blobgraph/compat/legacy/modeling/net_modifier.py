"""What all modifiers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from blobgraph.compat.legacy import schema
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference

__all__ = ["NetModifier"]

ByBlob = Mapping[Any, Any] | None


class NetModifier(ABC):
    """Calling one adds its operators to a net. Blobs move by themselves to where they are read."""

    @abstractmethod
    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: ByBlob = None,
        blob_to_device: ByBlob = None,
        modify_output_record: bool = False,
    ) -> None: ...

    def __call__(self, net: Net, *args: Any, **kwargs: Any) -> None:
        self.modify_net(net, *args, **kwargs)


class BlobReporter(NetModifier):
    """Computes something of each blob, and prints it on every `logging_frequency`-th run.

    With `modify_output_record`, the results also become fields of the net's output record.
    """

    def __init__(self, blobs: Iterable[BlobName], logging_frequency: int, suffix: str) -> None:
        self._blobs, self._logging_frequency, self._suffix = list(blobs), logging_frequency, suffix

    def field_name_suffix(self) -> str:
        """What follows a blob's name in that of its result."""
        return self._suffix

    @abstractmethod
    def _compute(self, net: Net, blob: BlobReference) -> BlobReference: ...

    def _column(self, result: BlobReference) -> schema.Scalar:
        return schema.Scalar((np.float64, 1), result)

    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: ByBlob = None,
        blob_to_device: ByBlob = None,
        modify_output_record: bool = False,
    ) -> None:
        for blob in map(net.GetBlobRef, self._blobs):
            result = self._compute(net, blob)
            if self._logging_frequency > 0:
                net.Print(result, [], every_n=self._logging_frequency)
            if modify_output_record:
                if net.output_record() is None:
                    net.set_output_record(schema.Struct())
                net.AppendOutputRecordField(str(result), self._column(result))
