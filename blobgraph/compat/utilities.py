"""Small helpers that training programs take from `utils`."""

import functools
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from blobgraph.graph.dataflow import get_ssa
from blobgraph.graph.reference import BlobReference
from blobgraph.graph.spec import Array
from blobgraph.proto.arguments import argument_value, make_argument
from blobgraph.proto.caffe2_pb2 import Argument, NetDef
from blobgraph.train.sharing import parameter_name

P = ParamSpec("P")
T = TypeVar("T")


def MakeArgument(key: str, value: Any) -> Argument:
    """An operator's argument: a number, string, net or tensor, or a list or array of them."""
    return make_argument(key, str(value) if isinstance(value, BlobReference) else value)


def ArgsToDict(args: Iterable[Argument]) -> dict[str, Any]:
    return {argument.name: argument_value(argument) for argument in args}


def CaffeBlobToNumpyArray(blob: Any) -> Array:
    """The contents of a BlobProto of Caffe's, which gives its shape in one of two ways."""
    shape = (blob.num, blob.channels, blob.height, blob.width) if blob.num else blob.shape.dim
    return np.array(blob.data, np.float32).reshape(tuple(shape))


def NHWC2NCHW(tensor: Array) -> Array:
    return np.moveaxis(tensor, -1, 1)


def NCHW2NHWC(tensor: Array) -> Array:
    return np.moveaxis(tensor, 1, -1)


def GetGPUMemoryUsageStats() -> dict[str, Any]:
    """The bytes that this process holds on each GPU, and in total; zeros without a GPU.

    The pool keeps what it once needed, so its size stands for the peak.
    """
    now, peak = [0], [0]
    if cupy := sys.modules.get("cupy"):
        now, peak, pool = [], [], cupy.get_default_memory_pool()
        for index in range(cupy.cuda.runtime.getDeviceCount() if cupy.is_available() else 0):
            with cupy.cuda.Device(index):
                now.append(pool.used_bytes())
                peak.append(pool.total_bytes())
    return {
        "total_by_gpu": np.array(now, np.int64),
        "max_by_gpu": np.array(peak, np.int64),
        "total": sum(now),
        "max_total": sum(peak),
    }


def verify_graph_equality(net_a: NetDef, net_b: NetDef) -> bool:
    """Whether two nets have the same operators, wired alike, whatever their blobs are called."""

    def wiring(net: NetDef) -> list[Any]:
        ssa, _ = get_ssa(net)
        sources = {
            value: (index, position)
            for index, (_, written) in enumerate(ssa)
            for position, value in enumerate(written)
        }
        return [
            (op.type, op.device_option, op.engine, [*map(sources.get, read)])
            for op, (read, _) in zip(net.op, ssa)
        ]

    return wiring(net_a) == wiring(net_b)


class ParameterSharingContext:
    """For layers that make their parameters without `ModelHelper.create_param`."""

    get_parameter_name = staticmethod(parameter_name)


parameter_sharing_context = ParameterSharingContext()


def debug(f: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that an exception opens the debugger, if there is a terminal."""

    @functools.wraps(f)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return f(*args, **kwargs)
        except Exception as error:
            if sys.stdin and sys.stdin.isatty():
                import pdb

                traceback.print_exc()
                pdb.post_mortem(error.__traceback__)
            raise

    return call
