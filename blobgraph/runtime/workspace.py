"""Workspace: named blobs, and the nets that run on them."""

import os
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from blobgraph.errors import Error, did_you_mean, require, warn
from blobgraph.graph.net import Net
from blobgraph.graph.origins import describe
from blobgraph.graph.reference import BlobName, BlobNames, as_list, blob_name
from blobgraph.graph.scope import CurrentDeviceScope
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.devices import default_device, device_for
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.feeding import as_blob_value
from blobgraph.runtime.tensor import Blob

NetLike = Net | NetDef | bytes


class Workspace:
    """Blobs and created nets. Workspaces share nothing, and none of their methods adds a scope."""

    def __init__(self, root_folder: str | os.PathLike[str] = ".") -> None:
        self.root_folder = os.fspath(root_folder)
        """Where operators look for the files that they are given by a relative path."""
        self._blobs: dict[str, Blob] = {}
        self._nets: dict[str, CompiledNet] = {}

    def ResetWorkspace(self, root_folder: str | os.PathLike[str] | None = None) -> bool:
        """Forget all blobs and nets."""
        self._blobs, self._nets = {}, {}
        if root_folder is not None:
            os.makedirs(root_folder, exist_ok=True)  # noqa: PTH103
            self.root_folder = os.fspath(root_folder)
        return True

    # ---- Blobs ----

    def blob(self, name: str, create: bool = False) -> Blob:
        """The blob itself, for operators that work on the workspace."""
        if name in self._blobs:
            return self._blobs[name]
        if create:
            return self._blobs.setdefault(name, Blob(name))
        hint = did_you_mean(name, list(self._blobs)) or " Feed it, or run the net that writes it."
        raise Error(f'There is no blob "{name}".{hint}')

    def Blobs(self) -> list[str]:
        return sorted(self._blobs)

    def HasBlob(self, name: BlobName) -> bool:
        return blob_name(name) in self._blobs

    def CreateBlob(self, name: BlobName) -> bool:
        """Make an empty blob, unless there is one by that name."""
        self.blob(blob_name(name), create=True)
        return True

    def FeedBlob(self, name: BlobName, arr: Any, device_option: DeviceOption | None = None) -> bool:
        """Copy an array, with its dtype, or a string into a blob."""
        name = blob_name(name)
        value = as_blob_value(name, arr)
        option = device_option or CurrentDeviceScope()
        device = None if option is None else device_for(option)
        self.blob(name, create=True).store(value, device, default_device())
        return True

    def FetchBlob(self, name: BlobName) -> Any:
        """A NumPy copy of a blob's tensor. What is no tensor, such as a string, comes as it is."""
        value = self.blob(blob_name(name)).contents().read()
        return value.copy() if isinstance(value, np.ndarray) else value

    def FetchBlobs(self, names: Iterable[BlobName]) -> list[Any]:
        return [self.FetchBlob(name) for name in as_list(names)]

    # ---- Nets ----

    def Nets(self) -> list[str]:
        return sorted(self._nets)

    def CreateNet(
        self,
        net: NetLike,
        overwrite: bool = False,
        input_blobs: BlobNames | None = None,
        keep: BlobNames | None = None,
    ) -> bool:
        """Check a net as it is now, and keep it for `RunNet`.

        Its inputs must exist, or be named in `input_blobs`. With `keep`, a run leaves only those
        blobs and the net's own inputs, and is free to skip, fuse and overwrite the rest.
        """
        proto = as_message(NetDef, net)
        require(proto.name, "The net has no name, which RunNet needs. Set net.name first.")
        require(
            overwrite or proto.name not in self._nets,
            f'Net "{proto.name}" was already created. Pass overwrite=True to replace it.',
        )
        for name in as_list(input_blobs):
            self.CreateBlob(name)
        kept = None if keep is None else [blob_name(name) for name in as_list(keep)]
        compiled = self._nets[proto.name] = self.compile(proto, kept)
        for name in compiled.written:
            self.CreateBlob(name)
        return True

    def compile(self, net: NetDef, keep: list[str] | None = None) -> CompiledNet:
        """A net that runs here without being listed, once its inputs are seen to exist."""
        compiled = CompiledNet(net, self, keep)
        if missing := [name for name in compiled.required_blobs() if name not in self._blobs]:
            first = compiled.readers[missing[0]].op.definition
            names = ", ".join(f'"{name}"' for name in missing)
            raise Error(
                f"{first.type}: These blobs do not exist: {names}. Feed the data with FeedBlob, "
                "and run the init net for the parameters."
                + did_you_mean(missing[0], {*self._blobs, *compiled.written})
                + describe(first, net.name)
            )
        return compiled

    def RunNet(self, name: str | Net | NetDef, num_iter: int = 1, allow_fail: bool = False) -> bool:
        """Run a created net `num_iter` times. With `allow_fail`, an error is only a warning."""
        try:
            if not (type(num_iter) is int or isinstance(num_iter, Integral)) or num_iter < 0:
                raise Error(f"num_iter must be a whole number, zero or more, not {num_iter!r}.")
            self.created_net(name).run(int(num_iter))
        except Error as error:
            if not allow_fail:
                raise
            warn(str(error))
            return False
        return True

    def created_net(self, net: str | Net | NetDef) -> CompiledNet:
        name = net.name if isinstance(net, NetDef) else str(net)
        if name not in self._nets:
            hint = did_you_mean(name, self._nets)
            raise Error(f'Net "{name}" was not created; call CreateNet on it first.{hint}')
        return self._nets[name]

    def RunNetOnce(self, net: NetLike) -> bool:
        """Run a net without keeping it."""
        self.compile(as_message(NetDef, net)).run()
        return True

    def RunOperatorOnce(self, operator: OperatorDef | bytes) -> bool:
        return self.RunNetOnce(NetDef(op=[as_message(OperatorDef, operator)]))

    def RunOperatorsOnce(self, operators: Iterable[OperatorDef | bytes]) -> bool:
        return self.RunNetOnce(NetDef(op=[as_message(OperatorDef, op) for op in operators]))
