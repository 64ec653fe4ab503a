"""Blobs as objects, which is how Caffe2's extension module offers them."""

from typing import TYPE_CHECKING, Any, NamedTuple

from blobgraph.graph.spec import OPAQUE, Array, Shape
from blobgraph.proto.caffe2_pb2 import DeviceOption

if TYPE_CHECKING:
    from blobgraph.runtime.workspace import Workspace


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

    def __init__(self, workspace: "Workspace", name: str) -> None:
        self._workspace, self._name = workspace, name

    def feed(self, arg: Any, device_option: DeviceOption | None = None) -> bool:
        return self._workspace.FeedBlob(self._name, arg, device_option)

    def fetch(self) -> Any:
        return self._workspace.FetchBlob(self._name)

    def is_tensor(self) -> bool:
        tensor = self._workspace.blob(self._name).tensor
        return tensor is not None and tensor.form.spec != OPAQUE

    def tensor(self) -> TensorCopy:
        array = self.fetch()
        array.flags.writeable = False
        return TensorCopy(array)
