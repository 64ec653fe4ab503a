"""A stand-in for the little of CuPy that blobgraph uses. It runs CUDA C on the host.

To use it, put the folder above on PYTHONPATH; it needs g++. It refuses what CuPy refuses, and also
what CuPy lets pass with a wrong result. It says nothing about speed.

STANDIN_GPUS      how many GPUs there are; 2 by default, and with 0 there is no driver
STANDIN_COMPILER  the C++ compiler; g++ by default
STANDIN_LACKS     libraries that are not installed, of cublas and cudnn
STANDIN_LAUNCHES  a file to which each kernel's and library function's count of launches is written
                  at exit, as JSON; with "-" they are printed
"""

from . import cuda
from .arrays import empty, from_dlpack, ndarray
from .kernels import RawModule
from .streams import calls, launches, violations

__all__ = [
    "RawModule",
    "calls",
    "cuda",
    "empty",
    "from_dlpack",
    "launches",
    "ndarray",
    "violations",
]
