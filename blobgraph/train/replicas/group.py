"""A model's replicas: their names, their devices, and the operators that pass blobs among them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, blob_name
from blobgraph.graph.scope import SEPARATOR, DeviceOption, DeviceScope, NameScope
from blobgraph.proto import caffe2_pb2
from blobgraph.train.model import ModelHelper


@dataclass(frozen=True)
class Replica:
    """One copy of the model, in a name scope such as "gpu_0"."""

    scope: str
    device: caffe2_pb2.DeviceOption

    def blob(self, name: str) -> BlobReference:
        return BlobReference(self.scope + SEPARATOR + name)

    def owns(self, blob: BlobName) -> bool:
        return blob_name(blob).startswith(self.scope + SEPARATOR)

    def own_names(self, blobs: Iterable[BlobName]) -> list[str]:
        """The names of the blobs that this replica owns, each once, and without its scope."""
        return list(dict.fromkeys(stripBlobName(blob) for blob in blobs if self.owns(blob)))

    @contextmanager
    def entered(self) -> Iterator[None]:
        with DeviceScope(self.device), NameScope(self.scope, reset=True):
            yield


def stripBlobName(param: BlobName) -> str:
    """The name without its outermost scope, which is that of the replica."""
    return blob_name(param).split(SEPARATOR, 1)[-1]


def replicas_of(model: ModelHelper) -> list[Replica]:
    """The model's replicas. The first is the master, whose values count where they differ."""
    return [
        Replica(f"{model._device_prefix}_{device}", DeviceOption(model._device_type, device))
        for device in model.GetDevices()
    ]


def broadcast(net: Net, replicas: Sequence[Replica], names: Iterable[str]) -> None:
    """Copy the master's blobs of these names to the others."""
    master, *others = replicas
    for name in names:
        for replica in others:
            net.Copy(master.blob(name), replica.blob(name), device_option=replica.device)


def allreduce(
    net: Net,
    parts: Sequence[BlobName],
    totals: Sequence[BlobName],
    devices: Sequence[caffe2_pb2.DeviceOption],
) -> tuple[BlobReference, ...]:
    """Put the sum of the parts into each of the totals, which lie on these devices."""
    total = net.Sum(parts, totals[0], device_option=devices[0])
    copies = [net.Copy(total, blob, device_option=on) for blob, on in zip(totals[1:], devices[1:])]
    return total, *copies
