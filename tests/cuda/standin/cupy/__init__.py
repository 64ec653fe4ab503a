"""A stand-in for the little of CuPy that blobgraph uses. It runs CUDA C on the host.

To use it, put the folder above on PYTHONPATH; it needs g++. It refuses what CuPy refuses, and also
what CuPy lets pass with a wrong result. It says nothing about speed.

STANDIN_GPUS      how many GPUs there are; 2 by default, and with 0 there is no driver
STANDIN_COMPILER  the C++ compiler; g++ by default
STANDIN_LACKS     libraries that are not installed, of cublas, cudnn and nccl
STANDIN_UNKNOWN   those whose names cuda.pathfinder does not know
STANDIN_DAMAGED   those that are installed, but do not load
STANDIN_LAUNCHES  a file to which each kernel's and library function's count of launches is written
                  at exit, as JSON; with "-" they are printed
"""

from . import cuda
from .arrays import empty, from_dlpack, ndarray
from .kernels import RawModule
from .memory import get_default_memory_pool
from .streams import calls, contexts, launches, violations

__all__ = [
    "RawModule",
    "calls",
    "contexts",
    "cuda",
    "empty",
    "from_dlpack",
    "get_default_memory_pool",
    "launches",
    "ndarray",
    "violations",
]
