"""What Caffe2's programs ask about the process and its GPUs."""

import importlib
import itertools
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec

from blobgraph import settings
from blobgraph.errors import Error, require
from blobgraph.graph.operator import OPERATORS
from blobgraph.runtime.cuda.cudnn import Cudnn
from blobgraph.runtime.cuda.device import open_gpu

_flags: list[str] = []


def GlobalInit(args: Iterable[str]) -> None:
    """Accept a program's name and Caffe2's flags. The flags are only recorded.

    What they set is either not needed here, or is one of the variables in `blobgraph.settings`.
    """
    require(not isinstance(args, str), 'GlobalInit takes a list, such as ["caffe2", "--flag=1"].')
    _flags.extend(list(args)[1:])


def GetGlobalInitArgs() -> list[str]:
    return list(_flags)


def RegisteredOperators() -> list[str]:
    return sorted(OPERATORS)


def _can_open(index: int) -> bool:
    try:
        open_gpu(index)
    except Error:
        return False
    return True


@cache
def NumCudaDevices() -> int:
    """How many GPUs can be used."""
    if settings.device() == "cpu" or find_spec("cupy") is None:
        return 0
    return next(itertools.filterfalse(_can_open, itertools.count()))


def has_gpu() -> bool:
    return NumCudaDevices() > 0


def GetCUDAVersion() -> int:
    """The CUDA runtime's version, such as 13000; 0 without a GPU."""
    if not has_gpu():
        return 0
    return int(importlib.import_module("cupy").cuda.runtime.runtimeGetVersion())


def GetCuDNNVersion() -> int:
    """Such as 91900; 0 where cuDNN is not used."""
    cudnn = open_gpu(0).library(Cudnn) if has_gpu() else None
    return cudnn.version if isinstance(cudnn, Cudnn) else 0
