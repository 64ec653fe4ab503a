"""The blobs of a workspace, by name."""

from collections.abc import Iterable, Iterator
from typing import Any

from blobgraph.backends.selection import default_device, device_for
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.displays import Display, views
from blobgraph.graph.reference import BlobName, as_list, blob_name
from blobgraph.graph.scope import CurrentDeviceScope
from blobgraph.graph.spec import Array, Int8Tensor
from blobgraph.proto.caffe2_pb2 import DeviceOption
from blobgraph.runtime.feeding import as_blob_value, as_cupy, as_fetched
from blobgraph.runtime.tensor import Blob, Tensor


class BlobStore:
    """A workspace's blobs, without its nets. One with a `parent` also sees the parent's blobs."""

    def __init__(self, parent: "BlobStore | None" = None) -> None:
        self._blobs: dict[str, Blob] = {}
        self._parent = parent

    def summary(self) -> Display:
        """A table of the blobs: shape, dtype, device, range and NaNs."""
        return views().blob_table(self)

    def blob(self, name: str, create: bool = False) -> Blob:
        """The blob itself, for operators that work on the workspace."""
        if name in self._blobs:
            return self._blobs[name]
        for blobs in self._visible_blobs():
            if name in blobs:
                return blobs[name]
        if create:
            return self._blobs.setdefault(name, Blob(name))
        hint = did_you_mean(name, self.Blobs()) or " Feed it, or run the net that writes it."
        raise Error(f'There is no blob "{name}".{hint}')

    def tensor_in(self, name: str) -> Tensor | None:
        """None if there is no such blob, or if it holds nothing."""
        blob = self._blobs.get(name)
        if blob is None:
            return None if self._parent is None else self._parent.tensor_in(name)
        return blob.tensor

    def _visible_blobs(self) -> Iterator[dict[str, Blob]]:
        """Its own blobs, then its parent's, and so on."""
        workspace: BlobStore | None = self
        while workspace is not None:
            yield workspace._blobs
            workspace = workspace._parent

    def share(self, name: str, blob: Blob) -> None:
        """Make another workspace's blob known here, by any name."""
        self._blobs[name] = blob

    def Blobs(self) -> list[str]:
        """The names of all blobs, sorted."""
        return sorted(set[str]().union(*self._visible_blobs()))

    def HasBlob(self, name: BlobName) -> bool:
        """Whether there is a blob of that name, even an empty one."""
        key = blob_name(name)
        return key in self._blobs or any(key in blobs for blobs in self._visible_blobs())

    def CreateBlob(self, name: BlobName) -> bool:
        """Make an empty blob, unless there is one by that name."""
        self.blob(blob_name(name), create=True)
        return True

    def FeedBlob(self, name: BlobName, arr: Any, device_option: DeviceOption | None = None) -> bool:
        """Copy an array, with its dtype, an `Int8Tensor` or a string into a blob.

        CuPy's, PyTorch's and other DLPack arrays on a GPU are copied without leaving it.
        """
        name = blob_name(name)
        value = as_blob_value(name, arr)
        option = device_option or CurrentDeviceScope()
        device = None if option is None else device_for(option)
        self.blob(name, create=True).store(value, device, default_device())
        return True

    def FetchBlob(self, name: BlobName) -> Any:
        """A copy of a blob's array, `Int8Tensor` or string. Anything else is only described."""
        return as_fetched(self.blob(blob_name(name)))

    def FetchBlobs(self, names: Iterable[BlobName]) -> list[Any]:
        """`FetchBlob` for each name."""
        return [self.FetchBlob(name) for name in as_list(names)]

    def FetchInt8Blob(self, name: BlobName) -> Int8Tensor:
        """A copy of an Int8 tensor, with the fields `data`, `scale` and `zero_point`."""
        tensor = self.blob(key := blob_name(name)).contents()
        spec = tensor.form.spec
        require(spec.quantization, f'Blob "{key}" holds no Int8 tensor, but {spec}. Use FetchBlob.')
        fetched: Int8Tensor = tensor.read()
        return fetched

    def FetchInt8BlobRealVal(self, name: BlobName) -> Array:
        """The floats that an Int8 tensor stands for."""
        return self.FetchInt8Blob(name).real_values()

    def fetch_int8_blob(self, name: BlobName) -> Int8Tensor:
        """`FetchInt8Blob`, under the name that it has in Caffe2's workspace objects."""
        return self.FetchInt8Blob(name)

    def FetchCupy(self, name: BlobName) -> Any:
        """A copy of a blob's tensor as a CuPy array. One that is on a GPU does not leave it."""
        return as_cupy(self.blob(blob_name(name)))

    def ResetBlob(self, name: BlobName) -> None:
        """Empty a blob."""
        blob = self.blob(blob_name(name))
        blob.tensor = blob.dropped_by = None

    def remove_blob(self, name: BlobName) -> bool:
        """Forget a blob of this workspace's own, and say whether there was one."""
        blob = self._blobs.pop(blob_name(name), None)
        if blob is not None:
            blob.tensor = None  # so that bound segments which hold it look the name up again
        return blob is not None
