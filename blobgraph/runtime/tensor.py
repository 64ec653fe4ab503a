"""Tensors, and the blobs that hold them."""

import itertools
from typing import Any

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import (
    Device,
    DeviceArray,
    ForeignArray,
    Form,
    Layout,
    Memory,
    allocate,
)
from blobgraph.errors import Error
from blobgraph.graph.spec import OPAQUE, Array, Int8Tensor, Spec

next_version = itertools.count(1).__next__

_ROOM, _LEAST_USE = 1.125, 0.25  # of the memory of a result whose size changes


class Tensor:
    """Memory with a fixed form. Bound segments hold its address, so a new shape needs a new one."""

    __slots__ = ("__weakref__", "_array", "capacity", "form", "memory", "prepacked", "version")

    def __init__(self, form: Form, memory: Memory, capacity: int = 0) -> None:
        self.form, self.memory, self.capacity = form, memory, capacity
        self.version = next_version()
        self.prepacked: dict[object, Any] = {}
        """The prepacked weights made from it. Each entry knows which version it was made from."""
        spec = form.spec
        if form.layout is Layout.CHANNELS_LAST:
            spec = spec.with_shape(spec.shape[0], *spec.shape[2:], spec.shape[1])
        self._array = memory.view(spec)

    @classmethod
    def empty(cls, form: Form, name: str, room: float = 1) -> "Tensor":
        capacity = int(form.spec.nbytes * room)
        purpose = f'blob "{name}" of the shape {list(form.spec.shape)}'
        return cls(form, allocate(form.device, capacity, purpose), capacity)

    @classmethod
    def wrapping(cls, value: object) -> "Tensor":
        """An array of strings, or any Python object, as it is."""
        spec = Spec.of(value) if isinstance(value, np.ndarray) else OPAQUE
        return cls(Form(spec, HOST), Memory(value, 0, 0))

    def read(self) -> Any:
        """The contents on the host, in the declared order. An array may be a view."""
        array = self.form.device.download(self._array)
        array = array if self.form.layout is Layout.PLAIN else np.moveaxis(array, -1, 1)
        quantization = self.form.spec.quantization
        return Int8Tensor(array.copy(), *quantization) if quantization else array

    def on_device(self) -> DeviceArray:
        """A view of the contents where they lie, in the declared order."""
        array = self._array
        if self.form.layout is Layout.PLAIN:
            return array
        return array.transpose(0, array.ndim - 1, *range(1, array.ndim - 1))

    def write(self, array: Array) -> None:
        stored = array if self.form.layout is Layout.PLAIN else np.moveaxis(array, 1, -1)
        self.mark_changed()
        self.form.device.upload(self._array, stored)
        self.mark_changed()

    def mark_changed(self) -> None:
        """Raise the version: before a write, in case of Ctrl-C, and after it, for other threads."""
        self.version = next_version()


class Blob:
    """A named slot in a workspace, which holds a tensor or nothing."""

    __slots__ = ("dropped_by", "name", "tensor")

    def __init__(self, name: str) -> None:
        self.name = name
        self.tensor: Tensor | None = None
        self.dropped_by: str | None = None
        """The net that last computed this blob without keeping it."""

    def contents(self) -> Tensor:
        if self.tensor is not None:
            return self.tensor
        if self.dropped_by is None:
            raise Error(
                f'Blob "{self.name}" exists, but holds nothing yet. Feed it, or run the net '
                "that writes it."
            )
        raise Error(
            f'Blob "{self.name}" was dropped by net "{self.dropped_by}". To have it, add it to '
            "`keep` in CreateNet."
        )

    def read(self) -> Any:
        """The array or object itself. An array may be a view of the blob's memory."""
        return self.contents().read()

    def tensor_for_result(self, form: Form, is_read: bool) -> Tensor:
        """A tensor to compute the next contents in. It is the caller who puts it in the blob.

        Unless the present contents are still to be read, their memory serves a new shape too, since
        fresh memory is slow to touch and has another address.
        """
        old = self.tensor
        if old is None:
            return Tensor.empty(form, self.name)
        if old.form == form:
            return old
        fits = _LEAST_USE * old.capacity < form.spec.nbytes <= old.capacity
        if is_read or not fits or old.form.device is not form.device:
            return Tensor.empty(form, self.name, _ROOM)
        old.mark_changed()
        return Tensor(form, old.memory, old.capacity)

    def store(self, value: object, device: Device | None, default: Device = HOST) -> None:
        """Copy an array or an `Int8Tensor` in, or hold on to any other object.

        An array of the same shape goes to the same address, so that bound segments stay valid,
        unless `device` says otherwise.
        """
        if isinstance(value, ForeignArray):
            self._store_foreign(value, device, default)
            return
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            array, spec = value, Spec(value.shape, value.dtype)
        elif isinstance(value, Int8Tensor):
            array, spec = value.data, value.spec
        else:
            self.tensor = Tensor.wrapping(value.copy() if isinstance(value, np.ndarray) else value)
            return
        tensor = self._tensor_for(spec, device, default)
        tensor.write(array)
        self.tensor = tensor

    def _store_foreign(self, value: ForeignArray, device: Device | None, default: Device) -> None:
        """Copy in another library's GPU array. It stays on its GPU unless another device is set."""
        if (device or default) is HOST or device not in (None, value.device):
            self.store(value.on_host(), device, default)
            return
        tensor = self._tensor_for(value.spec, value.device, default)
        if tensor.form.layout is not Layout.PLAIN:
            tensor = Tensor.empty(Form(value.spec, value.device), self.name)
        tensor.mark_changed()
        value.copy_to(tensor.memory.address)
        tensor.mark_changed()
        self.tensor = tensor

    def _tensor_for(self, spec: Spec, device: Device | None, default: Device) -> Tensor:
        tensor = self.tensor
        if tensor and tensor.form.spec == spec and device in (None, tensor.form.device):
            return tensor
        spec.check_limits()
        return Tensor.empty(Form(spec, device or default), self.name)
