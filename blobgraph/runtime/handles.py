"""Blobs and nets as objects, which is how Caffe2's extension module offers them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.graph.spec import OPAQUE, Array, Shape
from blobgraph.proto.caffe2_pb2 import DeviceOption
from blobgraph.runtime.blobs import BlobStore
from blobgraph.runtime.staleness import CreatedNet


class TensorCopy(NamedTuple):
    """A blob's tensor at one moment. It is read-only, since writing would not reach the blob."""

    data: Array

    @property
    def shape(self) -> Shape:
        return tuple(self.data.shape)

    def fetch(self) -> Array:
        return self.data.copy()


class BlobHandle:
    """One blob of one workspace."""

    def __init__(self, workspace: BlobStore, name: str) -> None:
        self._workspace, self._name = workspace, name

    def feed(self, arg: Any, device_option: DeviceOption | None = None) -> bool:
        return self._workspace.FeedBlob(self._name, arg, device_option)

    def fetch(self) -> Any:
        return self._workspace.FetchBlob(self._name)

    def __repr__(self) -> str:
        return f'<Blob "{self._name}", which has fetch() and feed(array)>'

    def is_tensor(self) -> bool:
        tensor = self._workspace.blob(self._name).tensor
        spec = tensor.form.spec if tensor else OPAQUE
        return spec != OPAQUE and not spec.quantization

    def tensor(self) -> TensorCopy:
        require(self.is_tensor(), f'Blob "{self._name}" holds no tensor.')
        array = self.fetch()
        array.flags.writeable = False
        return TensorCopy(array)


class BlobHandles(Mapping[str, BlobHandle]):
    """One workspace's blobs by name. Assigning to one feeds it."""

    def __init__(self, workspace: BlobStore, kind: type[BlobHandle] = BlobHandle) -> None:
        self._workspace, self._kind = workspace, kind

    def __getitem__(self, name: BlobName) -> BlobHandle:
        if not self._workspace.HasBlob(name):
            raise KeyError(name)
        return self._kind(self._workspace, blob_name(name))

    def __setitem__(self, name: BlobName, value: Any) -> None:
        self._workspace.FeedBlob(name, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._workspace.Blobs())

    def __len__(self) -> int:
        return len(self._workspace.Blobs())

    def __repr__(self) -> str:
        return str(self._workspace.summary())

    def _repr_html_(self) -> str:
        return self._workspace.summary().render("html")

    def _ipython_key_completions_(self) -> list[str]:
        return self._workspace.Blobs()


@runtime_checkable
class _Queue(Protocol):
    def take(self, count: int) -> Any: ...

    def close(self) -> None: ...


class NetHandle:
    """One created net of one workspace."""

    def __init__(self, workspace: BlobStore, created: CreatedNet) -> None:
        self._workspace, self._created, self._net = workspace, created, created.compiled

    def run(self, times: int = 1) -> None:
        self._created.check_unchanged()
        self._net.run(times)

    def cancel(self) -> None:
        """Close the queues that the net uses, which ends a run that waits on one."""
        for name in filter(self._workspace.HasBlob, {*self._net.readers, *self._net.written}):
            tensor = self._workspace.blob(name).tensor
            if tensor and tensor.form.spec == OPAQUE and isinstance(tensor.read(), _Queue):
                tensor.read().close()
