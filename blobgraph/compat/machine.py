"""What Caffe2's programs ask about the process and its GPUs."""

from collections.abc import Iterable

from blobgraph import settings
from blobgraph.backends.cuda.cudnn import load_cudnn
from blobgraph.backends.cuda.device import start_driver
from blobgraph.backends.selection import NumCudaDevices
from blobgraph.errors import Error, require
from blobgraph.graph.operator import OPERATORS

_flags: list[str] = []


def GlobalInit(args: Iterable[str]) -> None:
    """Accept a program's name and Caffe2's flags. The flags are only recorded.

    What they set is either not needed here, or is one of the variables in `blobgraph.settings`.
    """
    require(not isinstance(args, str), 'GlobalInit takes a list, such as ["caffe2", "--flag=1"].')
    _flags.extend(list(args)[1:])


def GetGlobalInitArgs() -> list[str]:
    """The flags that `GlobalInit` was given."""
    return list(_flags)


def RegisteredOperators() -> list[str]:
    """The types of all operators, sorted."""
    return sorted(OPERATORS)


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    """Whether the operator exists with this engine. There is only the default one."""
    return op_type in OPERATORS and engine in ("", "DEFAULT")


def has_gpu() -> bool:
    return NumCudaDevices() > 0


def GetCUDAVersion() -> int:
    """The CUDA runtime's version, such as 13000; 0 without a GPU."""
    return int(start_driver().cupy.cuda.runtime.runtimeGetVersion()) if has_gpu() else 0


def GetCuDNNVersion() -> int:
    """Such as 91900; 0 where cuDNN is not used."""
    try:
        return load_cudnn()[1] if has_gpu() and settings.uses("cudnn") else 0
    except Error:
        return 0
