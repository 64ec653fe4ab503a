"""Name scopes and device scopes. Each thread has its own."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from blobgraph.errors import require
from blobgraph.proto import caffe2_pb2
from blobgraph.proto.caffe2_pb2 import CUDA, HIP

SEPARATOR = "/"


class _Scopes(threading.local):
    name = ""
    device: caffe2_pb2.DeviceOption | None = None


_current = _Scopes()


def CurrentNameScope() -> str:
    """The prefix that blob names given as strings now get, such as "gpu_0/"."""
    return _current.name


def CurrentDeviceScope() -> caffe2_pb2.DeviceOption | None:
    """The device option that new operators now get."""
    return _current.device


def ScopedName(name: str) -> str:
    """`name`, with the current name scope as its prefix."""
    return _current.name + str(name)


def as_prefix(scope: str) -> str:
    """The name scope as it stands before a blob's name."""
    return scope if not scope or scope.endswith(SEPARATOR) else scope + SEPARATOR


@contextmanager
def NameScope(prefix: str, reset: bool = False) -> Iterator[None]:
    """Put `prefix/` before blob names given as strings; with `reset`, in place of outer scopes."""
    require(isinstance(prefix, str), f"A name scope is a string, not {prefix!r}.")
    outer = _current.name
    _current.name = ("" if reset else outer) + (prefix + SEPARATOR if prefix else "")
    try:
        yield
    finally:
        _current.name = outer


@contextmanager
def _device_scope(option: caffe2_pb2.DeviceOption | None) -> Iterator[None]:
    outer, _current.device = _current.device, option
    try:
        yield
    finally:
        _current.device = outer


@contextmanager
def DeviceScope(
    scope: caffe2_pb2.DeviceOption | int | None, node_name: str | None = None
) -> Iterator[None]:
    """Give new operators, and fed blobs, this device option; or, without one, a node's name."""
    require(
        isinstance(scope, caffe2_pb2.DeviceOption) or (not scope and node_name),
        f"DeviceScope takes a core.DeviceOption(...), not {scope!r}.",
    )
    option, outer = caffe2_pb2.DeviceOption(), _current.device or caffe2_pb2.DeviceOption()
    if isinstance(scope, caffe2_pb2.DeviceOption):
        option.CopyFrom(scope)
    if name := node_name or option.node_name or outer.node_name:
        option.node_name = name
    option.extra_info[:] = sorted([*option.extra_info, *outer.extra_info])
    with _device_scope(option):
        yield


@contextmanager
def EmptyNameScope() -> Iterator[None]:
    """Leave all name scopes for a while."""
    with NameScope("", reset=True):
        yield


@contextmanager
def EmptyDeviceScope() -> Iterator[None]:
    """Leave all device scopes for a while."""
    with _device_scope(None):
        yield


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
    *,
    cuda_gpu_id: int | None = None,
) -> caffe2_pb2.DeviceOption:
    """A device option. `cuda_gpu_id` is the older name of `device_id`."""
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id if cuda_gpu_id is None else cuda_gpu_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


def IsGPUDeviceType(device_type: int) -> bool:
    """Whether a device type is CUDA or HIP."""
    return device_type in (CUDA, HIP)
